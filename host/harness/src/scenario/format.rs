//! The format of a scenario file. The doc comments of the derived types are the descriptions in its JSON
//! Schema, and their names are its definitions: see docs/scenario.schema.json.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use davit_api::{AddonSpec, ConditionStatus, Interval, Phase};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::path::FieldPath;
use crate::capture::Captured;
use crate::object_name::ObjectName;
use crate::server::ApiOverrides;
use crate::workloads::PodState;

/// Values by path, such as `spec.ports[0].port`.
pub(super) type FieldValues = UniqueKeyMap<FieldPath, Value>;

/// A story of an addon's life, for `davit plugin test`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Davit scenario")]
pub(super) struct File {
    /// What the scenario shows. The default is the file's name.
    pub(super) scenario: Option<String>,
    /// The release whose APIs the cluster serves, such as v1.21.14.
    pub(super) kubernetes: Option<String>,
    /// Objects that exist at the start.
    #[serde(default)]
    pub(super) given: Vec<Map<String, Value>>,
    /// What happens, in order.
    pub(super) steps: Vec<Step>,
    /// The state of a live Addon, as `davit capture` writes it, for the step `restore`.
    pub(super) captured: Option<Captured>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) enum Step {
    /// Creates the Addon with this spec. `plugin` is filled in.
    Install(#[schemars(schema_with = "partial_spec")] Map<String, Value>),
    /// Brings back the Addon, its revisions and its cluster from `captured`.
    Restore,
    /// Merges fields into the Addon's spec. Null removes one.
    Change(#[schemars(schema_with = "partial_spec")] Map<String, Value>),
    /// Sets annotations on the Addon. Null removes one.
    Annotate(BTreeMap<String, Option<String>>),
    /// Deletes the Addon.
    Uninstall,
    /// Someone else creates objects.
    Create(Vec<Map<String, Value>>),
    /// Someone else sets fields of objects.
    Edit(UniqueKeyMap<ObjectName, FieldValues>),
    /// Someone else deletes an object.
    Delete(ObjectName),
    /// Upgrades the cluster, or changes its APIs or its labels.
    Cluster(ClusterChange),
    /// Decides what becomes of pods from now on.
    Pods(ShortOr<PodState, SomePods>),
    /// The cluster refuses the host's next writes.
    Refuse(Refusal),
    /// Time passes.
    Wait(Interval),
    /// Stops or starts the host.
    Host(HostCommand),
    /// `missing` removes the plugin, `tested` puts it back, and a path swaps in another release.
    Plugin(String),
    /// Checks the state.
    Expect(Box<Expectation>),
    /// Compares the applied objects with snapshots/NAME.yaml.
    Snapshot(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ClusterChange {
    /// The release that it runs from now on, such as v1.35.0. Its built-in APIs follow.
    pub(super) kubernetes: Option<String>,
    /// APIs to serve or to withdraw, such as example.com/v1/Widget or policy/v1beta1.
    pub(super) apis: Option<ApiOverrides>,
    /// Labels of its TargetCluster. Null removes one.
    pub(super) labels: Option<BTreeMap<String, Option<String>>>,
}

impl ClusterChange {
    pub(super) fn changes_apis(&self) -> bool {
        self.kubernetes.is_some() || self.apis.is_some()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SomePods {
    /// What becomes of them.
    pub(super) are: PodState,
    /// Only the pods of this workload.
    pub(super) of: Option<ObjectName>,
    /// Only pods with an image that contains this text.
    pub(super) image: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Refusal {
    /// Only writes to this object. The default is any of the addon's objects.
    pub(super) object: Option<ObjectName>,
    /// How many writes, 1 by default. `always` lasts until a refusal with 0.
    pub(super) times: Option<RefusalCount>,
    /// What the cluster says.
    pub(super) message: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) enum HostCommand {
    Restart,
    Stop,
    Start,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expectation {
    /// The Addon's phase, or Gone.
    pub(super) phase: Option<ExpectedPhase>,
    /// The last version seen healthy.
    pub(super) version: Option<String>,
    /// Text that status.reason contains.
    pub(super) reason: Option<String>,
    /// The Addon's conditions, by type.
    pub(super) conditions: UniqueKeyMap<String, ShortOr<ExpectedStatus, ExpectedCondition>>,
    /// Fields of the Addon's status.
    pub(super) status: FieldValues,
    /// Objects that exist, and fields that they have.
    pub(super) objects: UniqueKeyMap<ObjectName, FieldValues>,
    /// Objects that do not exist.
    pub(super) absent: Vec<ObjectName>,
    /// Of the objects that the host applied, exactly these exist.
    pub(super) installed: Option<Vec<ObjectName>>,
    /// The reasons of events since the previous `expect`. An empty list means that there was none.
    pub(super) events: Option<Vec<String>>,
    /// How many writes the host made since the previous `expect`.
    pub(super) writes: Option<usize>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectedCondition {
    /// Whether it holds.
    pub(super) status: Option<ExpectedStatus>,
    /// Its reason, exactly.
    pub(super) reason: Option<String>,
    /// Text that its message contains.
    pub(super) message: Option<String>,
}

/// A phase; none for an Addon that is gone.
#[derive(PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ExpectedPhase(pub(super) Option<Phase>);

impl TryFrom<String> for ExpectedPhase {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "Gone" {
            return Ok(Self(None));
        }
        let phase = serde_json::from_value(text.into());
        phase.map(|phase| Self(Some(phase))).map_err(|error| format!("{error}, or `Gone`"))
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct ExpectedStatus(pub(super) ConditionStatus);

impl TryFrom<Value> for ExpectedStatus {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let status =
            value.as_bool().map(ConditionStatus::from).or_else(|| serde_json::from_value(value).ok());
        status.map(Self).ok_or("expected `true`, `false` or `Unknown`; for a reason, write `{reason: TEXT}`")
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct RefusalCount(pub(super) u64);

impl TryFrom<Value> for RefusalCount {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let times = if value == "always" { Some(u64::MAX) } else { value.as_u64() };
        times.map(Self).ok_or("expected a whole number or `always`")
    }
}

/// Implements `JsonSchema` for a `#[serde(try_from)]` type, with the schema of the form that users write.
macro_rules! written_as {
    ($($name:ty => |$generator:pat_param| $schema:tt)+) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

written_as! {
    ExpectedPhase => |generator| {"anyOf": [generator.subschema_for::<Phase>(), {"const": "Gone"}]}
    ExpectedStatus => |_| {"enum": [true, false, "True", "False", "Unknown"]}
    RefusalCount => |_| {"anyOf": [{"type": "integer", "minimum": 0}, {"const": "always"}]}
    ObjectName => |_| {"type": "string", "pattern": "^[A-Z][^/]*(/[^/]+){1,2}$"}
    FieldPath => |_| {"type": "string"}
}

/// An Addon's spec in which any field may be left out or null.
fn partial_spec(generator: &mut SchemaGenerator) -> Schema {
    let spec = AddonSpec::json_schema(generator);
    let fields = spec.get("properties").and_then(Value::as_object).into_iter().flatten();
    let nullable = |(key, field): (&String, &Value)| {
        let mut field = field.clone();
        let description = field.as_object_mut().and_then(|field| field.remove("description"));
        (key.clone(), serde_json::json!({"description": description, "anyOf": [field, {"type": "null"}]}))
    };
    let properties: Map<_, _> = fields.map(nullable).collect();
    json_schema!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
}

/// A single word, or a map with more detail. Unlike `#[serde(untagged)]`, it keeps each form's own errors.
#[derive(PartialEq, JsonSchema)]
#[schemars(untagged, inline, description = "")]
pub(super) enum ShortOr<Short, Long> {
    Short(Short),
    Long(Long),
}

impl<'de, Short: Deserialize<'de>, Long: Deserialize<'de>> Deserialize<'de> for ShortOr<Short, Long> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<Short, Long>(PhantomData<(Short, Long)>);

        impl<'de, Short: Deserialize<'de>, Long: Deserialize<'de>> de::Visitor<'de> for Visitor<Short, Long> {
            type Value = ShortOr<Short, Long>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a word or a map")
            }

            fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
                Short::deserialize(value.into_deserializer()).map(ShortOr::Short)
            }

            fn visit_str<E: de::Error>(self, value: &str) -> Result<Self::Value, E> {
                Short::deserialize(value.into_deserializer()).map(ShortOr::Short)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                Long::deserialize(MapAccessDeserializer::new(map)).map(ShortOr::Long)
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData))
    }
}

/// A map in which a repeated key is an error, where YAML would silently drop the first.
#[derive(PartialEq, JsonSchema)]
#[schemars(transparent, inline, description = "")]
pub(super) struct UniqueKeyMap<K, V>(BTreeMap<K, V>);

impl<K, V> Default for UniqueKeyMap<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K, V> Deref for UniqueKeyMap<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for UniqueKeyMap<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<K, V>(PhantomData<(K, V)>);

        impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> de::Visitor<'de> for Visitor<K, V> {
            type Value = UniqueKeyMap<K, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                BTreeMap::deserialize(MapAccessDeserializer::new(map)).map(UniqueKeyMap)
            }
        }

        // Ask for a struct, because the YAML reader refuses a repeated key only in structs.
        deserializer.deserialize_struct("", &[], Visitor(PhantomData))
    }
}
