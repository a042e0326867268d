//! Compiles and evaluates CEL expressions, with a bound on the time, memory and stack that they can use.

mod meter;

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString};
use cel::common::value::Val;
use cel::parser::PrattParser;
use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

/// The maximum length of an expression, in bytes. The CRD has the same limit, in characters.
const MAX_LENGTH: usize = 4096;
/// The most that one evaluation may cost; see [`meter`]. A typical one costs a few hundred.
const MAX_COST: u64 = 100_000;
/// Enough for an unoptimised build to parse [`MAX_LENGTH`] nested operators. Only the pages in use take memory.
const STACK_SIZE: usize = 64 << 20;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // It fails only if one of its functions is declared already.
    let _ = env.add_extension(cel::extensions::strings);
    Arc::new(env)
});

/// An expression whose syntax and function names are valid.
#[derive(Debug)]
pub(super) struct Expression {
    tree: IdedExpr,
    variables: BTreeSet<String>,
}

/// Why an evaluation has no result. It never quotes a value, since the object may be a Secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum EvaluationError {
    #[error("it needs {0}, which is not set")]
    Missing(String),
    #[error("it exceeds the limit on cost")]
    TooCostly,
    #[error("{0}")]
    Failed(String),
}

/// What several evaluations may still cost together.
pub(super) struct Budget(u64);

impl Default for Budget {
    /// Enough for a typical check on each of 10,000 objects.
    fn default() -> Self {
        Self(50 * MAX_COST)
    }
}

impl Expression {
    pub(super) fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} bytes"));
        }
        let compile = || {
            let parser = PrattParser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true);
            let mut tree = parser.parse(source).map_err(|failure| {
                // The parser's note that it gave up has no position, and says less than any error that has one.
                match failure.errors.iter().find(|error| error.pos.0 > 0) {
                    Some(error) => format!("{} (line {}, column {})", error.msg, error.pos.0, error.pos.1),
                    None => failure.errors.first().map(|error| error.msg.clone()).unwrap_or_default(),
                }
            })?;
            let variables = meter::instrument(&mut tree)?;
            Ok(Self { tree, variables })
        };
        isolated(compile).map_err(|error| error.to_string())?
    }

    /// Whether the expression names this variable.
    pub(super) fn reads(&self, variable: &str) -> bool {
        self.variables.contains(variable)
    }

    /// Evaluates an expression of type bool. The fields of the map `variables` are its variables.
    pub(super) fn is_true(&self, variables: &Value, budget: &mut Budget) -> Result<bool, EvaluationError> {
        match self.evaluate(variables, budget)? {
            cel::Value::Bool(result) => Ok(result),
            other => Err(EvaluationError::Failed(format!("its result is {}, not bool", other.type_of()))),
        }
    }

    /// The result of an expression of type string, if it has one.
    pub(super) fn text(&self, variables: &Value, budget: &mut Budget) -> Option<String> {
        match self.evaluate(variables, budget) {
            Ok(cel::Value::String(text)) => Some(text.to_string()),
            _ => None,
        }
    }

    fn evaluate(&self, variables: &Value, budget: &mut Budget) -> Result<cel::Value, EvaluationError> {
        let allowed = budget.0.min(MAX_COST);
        let meter = Meter(Arc::new(AtomicU64::new(allowed)));
        let result = isolated(|| {
            let mut context = Context::with_env(ENV.clone());
            meter::declare_functions(&mut context, &meter);
            for name in self.variables.iter().filter(|name| !variables[name].is_null()) {
                context.add_variable_as_val(name, to_cel(&variables[name]));
            }
            context.resolve(&self.tree).map_err(EvaluationError::from)
        });
        budget.0 -= allowed - meter.0.load(Ordering::Relaxed);
        result?
    }
}

/// What one evaluation may still cost.
#[derive(Clone)]
struct Meter(Arc<AtomicU64>);

impl Meter {
    /// Ends the evaluation by unwinding if it cannot pay. An error would not end it, because `||`, `&&`, `all`
    /// and `exists` go on after one.
    fn charge(&self, cost: u64) {
        let left = self.0.load(Ordering::Relaxed);
        self.0.store(left.saturating_sub(cost), Ordering::Relaxed);
        if cost > left {
            resume_unwind(Box::new(EvaluationError::TooCostly));
        }
    }
}

/// Runs `work` on a stack of its own, where a panic in the library or [`Meter::charge`] ends only that work.
fn isolated<T>(work: impl FnOnce() -> T) -> Result<T, EvaluationError> {
    catch_unwind(AssertUnwindSafe(|| stacker::grow(STACK_SIZE, work))).map_err(|payload| {
        payload
            .downcast()
            .map_or_else(|_| EvaluationError::Failed("the CEL library failed".into()), |error| *error)
    })
}

/// A field that is null is left out, as Kubernetes does in its own CEL rules.
fn to_cel<'v>(json: &'v Value) -> Box<dyn Val + 'v> {
    match json {
        Value::Null => Box::new(CelNull),
        Value::Bool(value) => Box::new(CelBool::from(*value)),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => Box::new(CelInt::from(integer)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>())),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(_, value)| !value.is_null());
            let fields = fields.map(|(name, value)| (CelMapKey::from(name.as_str()), to_cel(value)));
            Box::new(CelMap::from(fields.collect::<HashMap<_, _>>()))
        }
    }
}

impl From<ExecutionError> for EvaluationError {
    fn from(error: ExecutionError) -> Self {
        use ExecutionError::*;
        Self::Failed(match error {
            NoSuchKey(name) | UndeclaredReference(name) => {
                return Self::Missing(format!("the field `{name}`"));
            }
            IndexOutOfBounds(_) => return Self::Missing("an item of a list".into()),
            FunctionError { function, .. } if function == "value" => {
                return Self::Missing("an optional field".into());
            }
            FunctionError { function, .. } => format!("{function}() fails on its arguments"),
            NoSuchOverload(error) => error.to_string(),
            UnexpectedType { got, want } => format!("it has {got} where it needs {want}"),
            UnsupportedBinaryOperator(operator, left, right) => {
                format!("it cannot {operator} {} and {}", left.type_of(), right.type_of())
            }
            DivisionByZero(_) | RemainderByZero(_) => "it divides by zero".into(),
            Overflow(..) => "a number overflows".into(),
            _ => "an operand has the wrong type".into(),
        })
    }
}
