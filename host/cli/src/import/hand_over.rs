//! The steps that move a release to Davit. They are printed, and never run.

use davit_engine::text::join_first;

use super::conversion::Conversion;
use crate::table::shell_line;

pub(super) struct Step {
    pub(super) text: String,
    pub(super) commands: Vec<String>,
}

impl Step {
    pub(super) fn new(text: impl Into<String>, commands: impl IntoIterator<Item = String>) -> Self {
        Self { text: text.into(), commands: commands.into_iter().collect() }
    }
}

/// Where a command has to act.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// The cluster that the import has read.
    Source,
    Hub,
    /// The one that a HelmRelease's `kubeConfig` names.
    Remote,
}

impl Conversion<'_> {
    /// A line for a POSIX shell. For a cluster that was not read, it has a context for the user to fill in.
    pub(super) fn command(&self, place: Place, words: &[&str]) -> String {
        let flags = match place {
            Place::Hub if !self.is_on_hub => vec!["--context=HUB"],
            Place::Remote => vec!["--context=REMOTE"],
            Place::Source | Place::Hub => self.request.connection_flags.iter().map(String::as_str).collect(),
        };
        shell_line(words.iter().copied().chain(flags))
    }

    /// From the Secrets that the Addon needs to its being Ready.
    pub(super) fn adoption_steps(&self) -> Vec<Step> {
        let apply = |file| self.command(Place::Hub, &["kubectl", "apply", "--server-side", "-f", file]);
        let mut steps = Vec::new();
        let secrets: Vec<_> =
            self.objects.iter().filter(|it| it.kind() == "Secret").map(|it| it.name()).collect();
        if !secrets.is_empty() {
            let arguments = self.request.arguments.iter().map(String::as_str);
            let print = shell_line(["davit"].into_iter().chain(arguments).chain(["--secrets"]));
            let text =
                format!("Create the Secrets that are left out of this file: {}.", join_first(secrets, ", "));
            steps.push(Step::new(text, [format!("{print} | {}", apply("-"))]));
        }
        let (namespace, addon) =
            (&self.request.host_namespace, format!("addons.davit.dev/{}", self.request.addon_name));
        let diff = ["davit", "diff", "-f", "addon.yaml", "--host-namespace", namespace];
        let wait = ["kubectl", "wait", &addon, "-n", namespace, "--for=condition=Ready", "--timeout=10m"];
        // `davit diff` sends a pull Secret to a new source only if it is given that Secret.
        let sources = self.objects.iter().flat_map(|it| it.items("/spec/sources"));
        let pull_secrets: Vec<_> = sources.filter_map(|it| it["pullSecretRef"]["name"].as_str()).collect();
        let diff = if pull_secrets.is_empty() {
            self.command(Place::Hub, &diff)
        } else {
            let get =
                [&["kubectl", "get", "secret"], &pull_secrets[..], &["-n", namespace, "-o", "yaml"]].concat();
            let diff = [&diff[..], &["-f", "-"]].concat();
            [get, diff].map(|words| self.command(Place::Hub, &words)).join(" | ")
        };
        steps.push(Step::new("Check that no object would change.", [diff]));
        steps.push(Step::new(
            "Apply this file. Go on only once the Addon is Ready.",
            [apply("addon.yaml"), self.command(Place::Hub, &wait)],
        ));
        steps
    }

    /// What follows once nothing else manages the release. Its records are of `kind`, in `namespace`.
    pub(super) fn last_steps(&self, place: Place, kind: &str, namespace: &str) -> [Step; 2] {
        let selector = format!("owner=helm,name={}", self.spec.instance_name);
        let delete = ["kubectl", "delete", &kind.to_lowercase(), "-n", namespace, "-l", &selector];
        [
            Step::new(
                "Delete Helm's records of the release. Never run `helm uninstall`: it would delete the objects.",
                [self.command(place, &delete)],
            ),
            Step::new("Remove `adopt: true` from the Addon.", []),
        ]
    }
}
