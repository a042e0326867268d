//! ConfigMaps, Secrets, and the kinds of RBAC.

use super::field::Field;
use super::format::Format;
use super::metadata;

const MAX_DATA_BYTES: usize = 1 << 20;
const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) fn config_map(root: &Field) {
    data(root, "data", "binaryData");
    for (key, value) in root.get("binaryData").entries() {
        value.forbidden_if(!root.value["data"][key].is_null(), "in both data and binaryData");
    }
}

pub(super) fn secret(root: &Field) {
    data(root, "stringData", "data");
    let has = |key: &&str| ["data", "stringData"].iter().any(|map| !root.value[map][key].is_null());
    let require = |is_there: bool, keys: &str| {
        root.get("data").fail_if(!is_there, format_args!("a Secret of this type must have {keys}"));
    };
    match root.text_of("type") {
        "kubernetes.io/tls" => require(["tls.crt", "tls.key"].iter().all(has), "tls.crt and tls.key"),
        "kubernetes.io/basic-auth" => {
            require(["username", "password"].iter().any(has), "username or password")
        }
        "kubernetes.io/dockerconfigjson" => require(has(&".dockerconfigjson"), ".dockerconfigjson"),
        "kubernetes.io/dockercfg" => require(has(&".dockercfg"), ".dockercfg"),
        "kubernetes.io/ssh-auth" => require(has(&"ssh-privatekey"), "ssh-privatekey"),
        "kubernetes.io/service-account-token" => {
            const ACCOUNT: &str = "kubernetes.io/service-account.name";
            let annotations = root.get("metadata.annotations");
            annotations.fail_if(!annotations.has(ACCOUNT), format_args!("must have {ACCOUNT}"));
        }
        _ => {}
    }
}

fn data(root: &Field, plain: &str, encoded: &str) {
    let mut bytes = 0;
    for map in [plain, encoded] {
        for (key, value) in root.get(map).entries() {
            metadata::key(&value, key, Format::DataKey);
            let text = value.text();
            bytes += if map == plain { text.len() } else { text.trim_end_matches('=').len() * 3 / 4 };
        }
    }
    root.get("data").fail_if(bytes > MAX_DATA_BYTES, "must be at most 1 MiB in all");
}

pub(super) fn role(root: &Field) {
    for rule in root.each("rules") {
        rule.get("verbs").required();
        let names_resources = ["apiGroups", "resources", "resourceNames"].iter().any(|key| rule.has(key));
        let urls = rule.get("nonResourceURLs");
        urls.forbidden_if(root.text_of("kind") == "Role", "in a Role");
        if !urls.forbidden_if(names_resources, "in a rule for resources").is_set() {
            rule.get("apiGroups").required();
            rule.get("resources").required();
        }
    }
    if let Some(rule) = root.find("aggregationRule") {
        rule.get("clusterRoleSelectors").required().items().iter().for_each(metadata::selector);
    }
}

pub(super) fn binding(root: &Field) {
    let is_namespaced = root.text_of("kind") == "RoleBinding";
    let kinds = if is_namespaced { &["Role", "ClusterRole"][..] } else { &["ClusterRole"] };
    root.get("roleRef.kind").required().one_of(kinds);
    root.get("roleRef.name").required();
    root.get("roleRef.apiGroup").one_of(&[RBAC]);
    for subject in root.each("subjects") {
        let (name, group) = (subject.get("name"), subject.get("apiGroup"));
        name.required();
        if subject.get("kind").required().one_of(&["ServiceAccount", "User", "Group"]).text()
            != "ServiceAccount"
        {
            group.one_of(&[RBAC]);
            continue;
        }
        name.is(Format::DnsSubdomain);
        group.forbidden_if(true, "for a ServiceAccount");
        if !is_namespaced {
            subject.get("namespace").required();
        }
    }
}
