//! Signs in to a registry: with a password, or with a token from the service that its challenge names.

use parking_lot::Mutex;
use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, Response, StatusCode, Url};

use super::credentials::Credentials;
use super::read_json;
use crate::http::{Http, Request};

pub(super) struct Session {
    http: Http,
    /// `/v2/`.
    root: Url,
    scope: String,
    /// Never empty: anonymous access is one `None`.
    users: Vec<Option<Credentials>>,
    authorization: Mutex<Option<HeaderValue>>,
}

/// Where to get a token.
struct TokenService {
    realm: Url,
    service: Option<String>,
}

pub(super) fn is_refusal(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

impl Session {
    /// With credentials it signs in at once, since some registries hide a repository from anonymous users
    /// and give no challenge.
    pub(super) async fn open(
        http: Http,
        root: Url,
        scope: String,
        credentials: Vec<Credentials>,
    ) -> Result<Self, String> {
        let users =
            if credentials.is_empty() { vec![None] } else { credentials.into_iter().map(Some).collect() };
        let session = Self { http, root, scope, users, authorization: Mutex::default() };
        if let Some(Some(first)) = session.users.first() {
            let response = session.http.send(Request::get(session.root.clone())).await?;
            let authorization =
                session.sign_in(Some(first), session.token_service(&response).as_ref()).await?;
            *session.authorization.lock() = authorization;
        }
        Ok(session)
    }

    /// If the registry refuses the request, it answers the challenge as each user in turn.
    pub(super) async fn send(&self, request: Request) -> Result<Response, String> {
        let send = |authorization| self.http.send(request.clone().authorized(&self.root, authorization));
        let mut tried = self.authorization.lock().clone();
        let (mut response, mut service) = (send(tried.clone()).await?, None);
        for user in &self.users {
            // A host that the registry has redirected to must not get credentials by asking for them.
            if !is_refusal(response.status()) || response.url().origin() != self.root.origin() {
                break;
            }
            service = self.token_service(&response).or(service);
            let authorization = self.sign_in(user.as_ref(), service.as_ref()).await?;
            if authorization.is_some() && authorization != tried {
                tried = authorization;
                response = send(tried.clone()).await?;
                self.authorization.lock().clone_from(&tried);
            }
        }
        Ok(response)
    }

    fn token_service(&self, response: &Response) -> Option<TokenService> {
        if response.url().origin() != self.root.origin() {
            return None;
        }
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let mut challenges =
            headers.filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok()).flatten();
        let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let parameter = |name: &str| {
            let (_, value) = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value.to_unescaped())
        };
        Some(TokenService {
            realm: self.root.join(&parameter("realm")?).ok()?,
            service: parameter("service"),
        })
    }

    /// The `Authorization` header. None if the user has nothing to offer, or is refused a token.
    async fn sign_in(
        &self,
        user: Option<&Credentials>,
        service: Option<&TokenService>,
    ) -> Result<Option<HeaderValue>, String> {
        let token = match (user, service) {
            (Some(Credentials::RegistryToken(token)), _) => token.clone(),
            (_, None) => return Ok(user.and_then(Credentials::basic)),
            (_, Some(service)) => {
                let response = self.http.send(service.request(&self.scope, user)).await?;
                match response.status() {
                    // OAuth 2 answers a bad refresh token with 400.
                    status if is_refusal(status) || status == StatusCode::BAD_REQUEST => return Ok(None),
                    status if status.is_success() => {}
                    status => {
                        return Err(format!(
                            "the registry's token service answers with HTTP status {}",
                            status.as_u16()
                        ));
                    }
                }
                let answer = read_json(response).await.unwrap_or_default();
                let field = |name: &str| answer[name].as_str().filter(|token| !token.is_empty());
                field("token")
                    .or(field("access_token"))
                    .ok_or("the registry's token service gives no token")?
                    .into()
            }
        };
        Ok(format!("Bearer {token}").parse().ok())
    }
}

impl TokenService {
    fn request(&self, scope: &str, user: Option<&Credentials>) -> Request {
        let wanted =
            self.service.iter().map(|service| ("service", service.as_str())).chain([("scope", scope)]);
        let mut url = self.realm.clone();
        let Some(Credentials::IdentityToken(token)) = user else {
            url.query_pairs_mut().extend_pairs(wanted);
            return Request::get(url).authorized(&self.realm, user.and_then(Credentials::basic));
        };
        // A form is encoded like a query.
        let grant = [("grant_type", "refresh_token"), ("client_id", "davit"), ("refresh_token", token)];
        url.query_pairs_mut().clear().extend_pairs(wanted.chain(grant));
        let request = Request::new(Method::POST, self.realm.clone());
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        Request { body: url.query().map(|form| form.to_owned().into()), ..request }
    }
}
