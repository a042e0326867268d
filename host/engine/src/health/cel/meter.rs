//! Makes an expression pay for its own evaluation, since the CEL library counts no cost.
//!
//! [`instrument`] wraps each operand in a call that charges for its size, and each comprehension's range in one
//! that charges for the body of the loop, once for each item. Every function that is allowed takes time and
//! memory in proportion to its operands, so the total charge bounds both.

use std::collections::BTreeSet;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext, IdedExpr};
use regex_lite::{Regex, RegexBuilder};

use super::Meter;

// No expression can call these itself: `@` is not part of any name in CEL.
const CHARGE: &str = "@charge";
const ITERATE: &str = "@iterate";
const MATCHES: &str = "@matches";

const FUNCTIONS: &str = "bool bytes double duration dyn int matches size string timestamp type uint";
/// `replace`, `join`, `format` and `indexOf` are missing because they can be quadratic in their operands.
const METHODS: &str = "charAt contains endsWith getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear \
    getHours getMilliseconds getMinutes getMonth getSeconds hasValue lowerAscii matches or orValue size split \
    startsWith substring trim upperAscii value";
/// The functions of the namespace `optional`.
const OPTIONAL: &str = "none of ofNonZeroValue";

/// The evaluator recurses once or twice for each level of the tree.
const MAX_DEPTH: usize = 64;
/// A value costs 1, and a string 1 more for each so many bytes.
const BYTES_PER_UNIT: u64 = 8;
/// The size of a compiled regular expression in bytes, which bounds the work for each byte that it reads.
const MAX_REGEX_SIZE: usize = 16 << 10;
const COST_OF_REGEX: u64 = 500;
const COST_PER_MATCHED_BYTE: u64 = 20;

/// Adds the charges to `tree`, and returns the variables that it names. Fails on what cannot be evaluated.
pub(super) fn instrument(tree: &mut IdedExpr) -> Result<BTreeSet<String>, String> {
    let mut instrumenter = Instrumenter::default();
    instrumenter.charged(tree, 0)?;
    Ok(instrumenter.variables)
}

#[derive(Default)]
struct Instrumenter {
    variables: BTreeSet<String>,
    /// The size of all that has been visited.
    size: u64,
}

impl Instrumenter {
    /// Instruments `node`, and charges for its value.
    fn charged(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        self.visit(node, depth)?;
        if needs_charge(node) {
            wrap(node, CHARGE, None);
        }
        Ok(())
    }

    /// Instruments what a field or an item is taken from. A variable is not copied for that, and so is free.
    fn container(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        match node.expr {
            Expr::Ident(_) => self.visit(node, depth),
            _ => self.charged(node, depth),
        }
    }

    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
        }
        let depth = depth + 1;
        self.size += 1;
        match &mut node.expr {
            Expr::Literal(literal) => self.size += size(literal.to_val().as_ref()),
            Expr::Ident(name) => {
                self.size += text_size(name.len());
                self.variables.insert(name.trim_start_matches('.').into());
            }
            Expr::Select(select) => {
                self.size += text_size(select.field.len());
                self.container(&mut select.operand, depth)?;
            }
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.charged(item, depth))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.charged(&mut entry.key, depth)?;
                        self.charged(&mut entry.value, depth)?;
                    }
                }
            }
            Expr::Call(call) => self.call(call, depth)?,
            Expr::Comprehension(comprehension) => {
                self.charged(&mut comprehension.iter_range, depth)?;
                let before = self.size;
                self.charged(&mut comprehension.loop_step, depth)?;
                let body = CelInt::from((self.size - before).cast_signed());
                wrap(&mut comprehension.iter_range, ITERATE, Some(LiteralValue::Int(body)));
            }
            Expr::Struct(_) | Expr::Unspecified => return Err("it constructs a message".into()),
        }
        Ok(())
    }

    fn call(&mut self, call: &mut CallExpr, depth: usize) -> Result<(), String> {
        let name = call.func_name.clone();
        let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
        let is_operator =
            name.starts_with(['!', '-', '@']) || name.starts_with('_') && name.contains(is_symbol);
        match call.target.as_deref_mut() {
            None if is_operator || is_among(FUNCTIONS) => {}
            Some(IdedExpr { expr: Expr::Ident(namespace), .. })
                if namespace == "optional" && is_among(OPTIONAL) => {}
            Some(target) if is_among(METHODS) => self.charged(target, depth)?,
            _ => return Err(format!("there is no function {name}() that can be called in this way")),
        }
        if name == "matches" {
            if let Some(Expr::Literal(LiteralValue::String(pattern))) = call.args.last().map(|it| &it.expr) {
                regex(pattern.inner()).map_err(|error| format!("matches() has a bad pattern: {error}"))?;
            }
            call.func_name = MATCHES.into();
        }
        let selects =
            [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT].contains(&name.as_str());
        let appends = is_append(call);
        for (position, argument) in call.args.iter_mut().enumerate() {
            match position {
                _ if appends => self.visit(argument, depth)?,
                0 if selects => self.container(argument, depth)?,
                _ => self.charged(argument, depth)?,
            }
        }
        Ok(())
    }
}

fn is_symbol(character: char) -> bool {
    character != '_' && character.is_ascii_punctuation()
}

/// Whether the node's value may be large, and is not paid for elsewhere.
///
/// The steps of `all`, `exists`, `map` and `filter` must also keep their shape. By that shape the library knows
/// to defer their errors, or to append to their result in place.
fn needs_charge(node: &IdedExpr) -> bool {
    use operators::*;
    match &node.expr {
        Expr::Literal(_) => false,
        Expr::Ident(_) => !is_accumulator(node),
        Expr::Call(call) => {
            let is_logical = [LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT, EQUALS, NOT_EQUALS, CONDITIONAL];
            !is_logical.contains(&call.func_name.as_str()) && !is_append(call)
        }
        _ => true,
    }
}

fn is_accumulator(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == "@result")
}

fn is_append(call: &CallExpr) -> bool {
    call.func_name == operators::ADD && call.args.first().is_some_and(is_accumulator)
}

fn wrap(node: &mut IdedExpr, function: &str, second_argument: Option<LiteralValue>) {
    let id = node.id;
    let mut args = vec![std::mem::take(node)];
    args.extend(second_argument.map(|literal| IdedExpr { id, expr: Expr::Literal(literal) }));
    *node = IdedExpr { id, expr: Expr::Call(CallExpr { func_name: function.into(), target: None, args }) };
}

type CallResult<'c, 'v> = Result<CowVal<'c, 'v>, ExecutionError>;
type MeteredFunction = for<'c, 'v> fn(&Meter, Vec<CowVal<'c, 'v>>) -> CallResult<'c, 'v>;
type Function = Box<dyn for<'c, 'v> Fn(&mut FunctionContext<'c, 'v>) -> CallResult<'c, 'v> + Send + Sync>;

/// Declares the functions that [`instrument`] adds calls of.
pub(super) fn declare_functions(context: &mut Context, meter: &Meter) {
    let functions: [(_, MeteredFunction); 3] = [(CHARGE, charge), (ITERATE, iterate), (MATCHES, matches)];
    for (name, function) in functions {
        let meter = meter.clone();
        let function: Function = Box::new(move |call| {
            function(&meter, call.this.take().into_iter().chain(call.args.drain(..)).collect())
        });
        // It fails only for a name that the library has.
        let _ = context.add_function(name, function);
    }
}

fn charge<'c, 'v>(meter: &Meter, arguments: Vec<CowVal<'c, 'v>>) -> CallResult<'c, 'v> {
    let value = arguments.into_iter().next().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    meter.charge(size(value.as_ref()));
    Ok(value)
}

fn iterate<'c, 'v>(meter: &Meter, arguments: Vec<CowVal<'c, 'v>>) -> CallResult<'c, 'v> {
    let [range, body] = arguments.try_into().map_err(|_| ExecutionError::MissingArgumentOrTarget)?;
    let items = range.as_sizer().map_or(0, |range| *range.size().inner());
    let body = body.downcast_ref::<CelInt>().map_or(0, |body| *body.inner());
    meter.charge(items.saturating_mul(body).unsigned_abs());
    Ok(range)
}

/// The library's own `matches` would compile a pattern of up to 10 MB at each call.
fn matches<'c, 'v>(meter: &Meter, arguments: Vec<CowVal<'c, 'v>>) -> CallResult<'c, 'v> {
    let failed = || ExecutionError::function_error("matches", "it needs a string and a valid pattern");
    let strings: Vec<_> = arguments.iter().map(|argument| argument.downcast_ref::<CelString>()).collect();
    let [Some(text), Some(pattern)] = strings[..] else { return Err(failed()) };
    meter.charge(COST_OF_REGEX + COST_PER_MATCHED_BYTE * text.len() as u64 + pattern.len() as u64);
    let is_match = regex(pattern.inner()).map_err(|_| failed())?.is_match(text.inner());
    Ok(CowVal::owned(CelBool::from(is_match)))
}

fn regex(pattern: &str) -> Result<Regex, regex_lite::Error> {
    RegexBuilder::new(pattern).size_limit(MAX_REGEX_SIZE).build()
}

/// What it costs to copy or compare `value`.
fn size(value: &dyn Val) -> u64 {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        text_size(text.len())
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        text_size(bytes.inner().len())
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| size(key.inner()) + size(value.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(0, size)
    }
}

fn text_size(bytes: usize) -> u64 {
    bytes as u64 / BYTES_PER_UNIT
}
