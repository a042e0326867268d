//! Tests Davit plugins offline, on an in-memory cluster and a virtual clock.
//!
//! A [`Simulation`] runs the production reconciler core against an API server, in memory or real, and
//! simulates everything else: time, pods, failed writes and crashes of the host. A [`TestSuite`] uses
//! simulations to run the checks that every plugin gets, and [`Scenario`] files.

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
mod workloads;

pub use self::object_name::ObjectName;
pub use self::report::{ResultPrinter, TestFailure, TestOutcome, TestResult, junit};
pub use self::scenario::{Scenario, ScenarioError};
pub use self::server::DisposableServer;
pub use self::simulation::{Occurrence, Simulation, SimulationError, TimelineEntry, WriteFault};
pub use self::suite::TestSuite;
pub use self::workloads::{PodRule, PodState};
