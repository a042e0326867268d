//! Tests Davit plugins offline, on an in-memory cluster and a virtual clock.
//!
//! A [`MemoryWorld`] runs the production reconcilers, and simulates everything else: clusters, time, pods,
//! failed requests, outages and crashes of the host. A [`Simulation`] is such a world with one cluster, whose
//! API server may be real. A [`TestSuite`] uses simulations to run the checks that every plugin gets, and
//! [`Scenario`] files.

mod capture;
mod checks;
mod clock;
mod digest;
mod object_name;
mod report;
mod scenario;
mod schema;
mod server;
mod simulation;
mod suite;
mod surroundings;
mod validation;
mod workloads;
mod world;

pub use self::capture::{Capture, CaptureError, Expect};
pub use self::object_name::ObjectName;
pub use self::report::{ResultPrinter, TestFailure, TestOutcome, TestResult, junit};
pub use self::scenario::{Scenario, ScenarioError};
pub use self::schema::violations as schema_violations;
pub use self::server::DisposableServer;
pub use self::simulation::{Simulation, WriteFault};
pub use self::suite::TestSuite;
pub use self::surroundings::Surroundings;
pub use self::validation::refusals;
pub use self::workloads::{PodRule, PodState};
pub use self::world::{
    ClusterOptions, Destination, Fault, Interceptor, MemoryCluster, MemoryWorld, Occurrence, Reconciler,
    Request, SimulationError, TimelineEntry, Verb,
};
