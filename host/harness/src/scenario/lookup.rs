//! Finds the object that a scenario names in the simulated cluster.

use davit_engine::k8s::{Discovery, Object, Query, group_of};

use crate::object_name::ObjectName;
use crate::schema::suggestion;
use crate::simulation::Simulation;

impl ObjectName {
    /// A copy of this name, or an error if its kind looks misspelt.
    pub(super) async fn checked(&self, simulation: &Simulation) -> Result<Self, String> {
        self.api_versions(&*simulation.discover().await.map_err(|error| error.to_string())?)?;
        Ok(self.clone())
    }

    /// The API versions that serve this kind. A kind that looks misspelt is an error; otherwise an `absent`
    /// expectation with a typo would always pass.
    fn api_versions<'a>(&self, discovery: &'a Discovery) -> Result<Vec<&'a str>, String> {
        let serving = discovery.resources.iter().filter(|(api_version, kinds)| {
            kinds.contains_key(&self.kind)
                && self.group.as_ref().is_none_or(|group| group == group_of(api_version))
        });
        let api_versions: Vec<_> = serving.map(|(api_version, _)| api_version.as_str()).collect();
        if api_versions.is_empty() {
            let hint = suggestion(&self.kind, discovery.resources.values().flat_map(|kinds| kinds.keys()));
            if !hint.is_empty() {
                return Err(format!("the cluster has no kind `{}`{hint}", self.kind));
            }
        }
        Ok(api_versions)
    }

    /// The object, if it exists.
    pub(super) async fn find(&self, simulation: &Simulation) -> Result<Option<Object>, String> {
        let discovery = simulation.discover().await.map_err(|error| error.to_string())?;
        let mut api_versions = self.api_versions(&discovery)?;
        // Prefer the API version in which the object was written, so that it has the expected fields.
        let written = simulation
            .written_objects()
            .into_iter()
            .find(|target| (&target.kind, &target.name) == (&self.kind, &self.name));
        api_versions
            .sort_by_key(|version| written.as_ref().is_none_or(|target| target.api_version != *version));

        let mut found: Vec<Object> = Vec::new();
        for api_version in api_versions {
            let all = Query::all(api_version, &self.kind, self.namespace.as_deref().unwrap_or_default());
            let objects = simulation.read(&all).await.map_err(|error| error.to_string())?;
            let is_new = |object: &Object| found.iter().all(|seen| seen.uid() != object.uid());
            found.extend(
                objects
                    .into_iter()
                    .filter(|object| self.matches(&object.reference()) && is_new(object))
                    .collect::<Vec<_>>(),
            );
        }
        match &found[..] {
            [first, second, ..] => Err(format!(
                "{self} could be {} or {}; write Kind/namespace/name or Kind.group/name",
                first.reference(),
                second.reference()
            )),
            _ => Ok(found.pop()),
        }
    }

    /// The object, or an error that suggests a similar name that does exist.
    pub(super) async fn get(&self, simulation: &Simulation) -> Result<Object, String> {
        if let Some(object) = self.find(simulation).await? {
            return Ok(object);
        }
        let others = simulation.objects().await.unwrap_or_default();
        let hint = suggestion(&self.to_string(), others.iter().map(|object| Self::of(object).to_string()));
        Err(format!("{self} does not exist{hint}"))
    }
}
