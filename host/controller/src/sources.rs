//! Tells the catalog which sources the AddonPlugins name, and hands it their pull Secrets.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{API_VERSION, PluginSource};
use davit_catalog::{PluginSourceRef, PullConfig, Puller};
use davit_engine::object::{ObjectRef, Query};
use davit_engine::world::Cluster;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::Session;
use crate::follow::Pass;
use crate::queue::{Outcome, Pacer, Rest};
use crate::term::Term;

const PULL_SECRET_KEY: &str = ".dockerconfigjson";

pub(crate) struct Sources<'a> {
    term: &'a Term,
    puller: Puller,
    pacer: Pacer,
    rest: Rest,
    are_known: bool,
}

impl<'a> Sources<'a> {
    /// Returns once the catalog knows which plugins have sources. It waits for no registry.
    pub(crate) async fn learn(term: &'a Term, puller: Puller) -> Self {
        let mut sources = Self {
            term,
            puller,
            pacer: Pacer::new("PluginSource"),
            rest: Rest::Until(None),
            are_known: false,
        };
        sources.pass().await;
        while !sources.are_known {
            sources.next().await;
        }
        sources
    }

    /// Never returns.
    pub(crate) async fn keep_current(mut self) {
        loop {
            self.next().await;
        }
    }

    async fn next(&mut self) {
        self.pacer.rest(self.rest).await;
        self.pass().await;
    }

    async fn pass(&mut self) {
        let pass = self.pacer.begin();
        let work =
            async { follow(self.term, &pass, &mut self.puller).await.inspect(|_| self.are_known = true) };
        self.rest = self.pacer.finish(&pass, work, &self.term.rules.metrics).await;
    }
}

async fn follow(term: &Term, pass: &Arc<Pass>, puller: &mut Puller) -> Outcome {
    let (hub, mut orders) = (term.hub.session(pass), BTreeMap::new());
    for plugin in hub.follow(&Query::all(API_VERSION, "AddonPlugin", "")).await? {
        for source in plugin.items("/spec/sources") {
            let url = source["url"].as_str().unwrap_or_default().into();
            let order = order(&hub, pass, &term.options.settings.namespace, source).await;
            orders.insert(PluginSourceRef { plugin: plugin.name().into(), url }, order);
        }
    }
    puller.set_sources(orders).await;
    Ok(None)
}

async fn order(hub: &Session, pass: &Pass, namespace: &str, source: &Value) -> Result<PullConfig, String> {
    let source = PluginSource::deserialize(source).map_err(|error| error.to_string())?;
    let Some(reference) = &source.pull_secret_ref else {
        return Ok(PullConfig { source, docker_config: None });
    };
    let target = ObjectRef::new("v1", "Secret", namespace, &reference.name);
    let secret = hub.follow_one(&target).await.map_err(|error| {
        pass.retry_later();
        format!("cannot read {target}: {error}")
    })?;
    let encoded = secret.as_ref().and_then(|secret| secret.at("/data")[PULL_SECRET_KEY].as_str());
    let json = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok()).ok_or_else(|| {
        format!(
            "there is no {target} with the key {PULL_SECRET_KEY}; see `kubectl create secret docker-registry`"
        )
    })?;
    Ok(PullConfig { source, docker_config: Some(json) })
}
