//! `verify`: whose cosign signature a source of an AddonPlugin must have.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::OPTIONAL_DNS_NAME;

/// The signers that a source accepts. One valid signature by any of them is enough.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.publicKeysSecretRef) != has(self.identities)",
    "message": "set exactly one of publicKeysSecretRef and identities",
}]))]
pub struct SignatureVerification {
    /// A Secret in Davit's namespace. Each of its entries whose name ends in .pub is a public key in PEM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub public_keys_secret_ref: Option<PublicKeysSecretRef>,
    /// The identities whose keyless signatures are accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 16))]
    pub identities: Vec<SignerIdentity>,
}

/// A reference to a Secret in Davit's namespace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PublicKeysSecretRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub name: String,
}

/// Two regular expressions, each of which must match a whole field of the signer's certificate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SignerIdentity {
    /// Matches the URL of the OpenID Connect provider that the signer signed in with.
    #[schemars(length(min = 1, max = 1024))]
    pub issuer: String,
    /// Matches the signer's email address, or the URL of the workflow that signed.
    #[schemars(length(min = 1, max = 1024))]
    pub subject: String,
}
