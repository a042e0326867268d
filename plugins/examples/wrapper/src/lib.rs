//! Wraps the chart `shop`, and adds what a chart cannot say: how to migrate its database, and when it is healthy.

use std::time::Duration;

use davit_sdk::prelude::*;

const CHART: &str = "shop";
const CHART_VERSION: &str = "0.1.0";

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Shop {
    /// How many pods fill orders.
    workers: u32,
}

impl Default for Shop {
    fn default() -> Self {
        Self { workers: 2 }
    }
}

impl Plugin for Shop {
    fn describe() -> Description {
        description!()
            .versions(["1.0.0", "2.0.0"])
            .wraps_version(CHART, CHART_VERSION)
            .writes(Rule::kinds(["Deployment.apps", "Job.batch"]).in_target_namespace())
    }

    fn render(&self, cx: &Context) -> Result<Vec<Object>> {
        let values = json!({"imageTag": cx.version(), "workers": self.workers});
        let mut objects = cx.render_wrapped(CHART, CHART_VERSION, &values);
        // The chart has no value for this.
        for deployment in objects.iter_mut().filter(|object| object.kind() == "Deployment") {
            deployment["spec"]["template"]["spec"]["automountServiceAccountToken"] = false.into();
        }
        Ok(objects)
    }

    /// The shop is degraded if it has been taking orders for two minutes that no worker fills.
    fn health(&self, cx: &Context, objects: &[Observation]) -> Result<Report> {
        let is_up = |part: &str| {
            let name = format!("{}-{part}", cx.instance_name());
            let mut live = objects.iter().filter(|it| it.is("Deployment", &name)).flat_map(|it| &it.live);
            live.any(|deployment| deployment.count("/status/availableReplicas") > 0)
        };
        let backlog = match is_up("api") && !is_up("worker") {
            true => Condition::degraded("Orders", true)
                .because("NoWorker", "the API takes orders that no worker fills"),
            false => Condition::degraded("Orders", false),
        };
        Ok(Report::new()
            .condition(Condition::available("Orders", is_up("api")))
            .condition(backlog.after(Duration::from_mins(2))))
    }

    /// The old version cannot read a migrated database, so there is no way back once the Job has begun.
    fn upgrade(&self, cx: &Context, previous: &Previous) -> Result<Plan> {
        if previous.version == cx.version() {
            return Ok(Plan::new());
        }
        let migration = object!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": format!("{}-migrate", cx.instance_name())},
            "spec": {"template": {"spec": {
                "restartPolicy": "Never",
                "containers": [{
                    "name": "migrate",
                    "image": format!("registry.example.com/shop-migrate:{}", cx.version()),
                    "args": ["--from", previous.version],
                }],
            }}},
        });
        Ok(Plan::new().before_apply(Action::RunJob { job: migration, retries: 2 }.irreversible()))
    }
}

export!(Shop);
