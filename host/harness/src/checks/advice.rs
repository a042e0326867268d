//! Says which flag of `davit plugin test` may supply what a failed check has lacked.

use davit_api::{Problem, Reason};

const VALUES: &str = "if it needs a value, pass --set KEY=VALUE or --values FILE";
const NAMESPACE: &str = "if it must be installed in a certain namespace, pass --namespace NS";
const OBJECTS: &str = "if it needs someone else's CRD or object, pass that with --objects FILE";

/// For a render that has failed. A plugin's message is free text, so its words are only a clue.
pub(super) fn for_render(problem: &Problem) -> String {
    let message = problem.message.to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let advice = match problem.reason {
        Reason::InvalidValues | Reason::EmptyRender => vec![VALUES],
        Reason::PluginRefused => {
            let namespace = mentions(&["namespace", "kube-system"]).then_some(NAMESPACE);
            let objects =
                mentions(&["crd", "definition", "api", "lookup", "exist", "found", "missing", "install"]);
            namespace.into_iter().chain([VALUES]).chain(objects.then_some(OBJECTS)).collect()
        }
        _ => Vec::new(),
    };
    advice.join("\n")
}

/// For objects that a server would refuse, as it does those in which a value was left empty.
pub(super) fn for_refusals(refusals: &[String]) -> Option<&'static str> {
    refusals.iter().any(|refusal| refusal.ends_with(": required")).then_some(VALUES)
}

/// For an Addon that does not become Ready because of `cause`.
pub(super) fn for_install(cause: &str) -> Option<&'static str> {
    if cause.contains("does not serve") {
        Some("if someone else installs that kind, pass its CRD with --objects FILE")
    } else if cause.contains("namespaces \"") {
        Some("install it in that namespace with --namespace NS, or pass the Namespace with --objects FILE")
    } else {
        cause.starts_with(Reason::EmptyRender.as_str()).then_some(VALUES)
    }
}
