//! The signatures of `#[function]`: parsing them, filling in defaults and choosing an overload.

use favilla_common::config::SettingValue;
use favilla_common::{DataType, Result, Value, names};
use favilla_plan::{EvalMode, Expr};
use itertools::Itertools;

use crate::coercion::{self, Accepts};
use crate::registry::{Entry, lookup_internal};
use crate::{Invocation, Kernel, Typed, can_up_cast, errors};

/// One Rust function and the signatures under which it runs.
pub struct Overloads {
    /// Each is `(parameters) -> type`.
    pub signatures: &'static [&'static str],
    pub try_names: &'static [&'static str],
    pub arity: usize,
    /// Whether any NULL argument gives NULL.
    pub strict: bool,
    pub fallible: bool,
    pub nullable: Nullable,
    /// The keys of the settings whose text follows the arguments.
    pub settings: &'static [fn() -> &'static str],
    pub kernel: fn(&Expr) -> Result<Kernel>,
}

#[derive(Clone, Copy)]
pub enum Nullable {
    Always,
    Never,
    Arguments,
    /// As the arguments in ANSI mode, and always otherwise.
    UnlessAnsi,
}

pub(crate) struct Overload {
    pub text: &'static str,
    pub parameters: Vec<Parameter>,
    pub definition: &'static Overloads,
    /// `None` is the type of the first argument.
    result: Option<DataType>,
    label: Option<&'static str>,
    tries: bool,
}

#[derive(Clone)]
pub(crate) struct Parameter {
    pub name: &'static str,
    accepts: Accepts,
    default: Option<Typed>,
}

impl Overloads {
    pub(crate) fn named(&'static self, name: &str, entry: &Entry) -> impl Iterator<Item = Overload> {
        let tries = self.try_names.contains(&name);
        let label = entry.label.filter(|_| !tries);
        self.signatures.iter().map(move |text| {
            let (list, result) = text[1..].rsplit_once(") -> ").expect("the attribute checks the shape");
            let parameters = split(list).map(|parameter| Parameter::parse(parameter, true)).collect_vec();
            assert_eq!(parameters.len(), self.arity, "{text} does not match its Rust function");
            let result = (result != "same").then(|| parse_type(result));
            Overload { text, parameters, definition: self, result, label, tries }
        })
    }
}

impl Overload {
    /// Whether this computes a call that is already resolved.
    pub fn runs(&self, call: &Expr) -> bool {
        call.args().len() == self.parameters.len() + self.definition.settings.len()
            && self.parameters.iter().zip(call.args()).all(|(p, arg)| p.accepts.accepts(arg.data_type()))
    }

    /// How far each argument is from its parameter; `None` where no implicit cast leads there.
    fn distances(&self, call: &Invocation) -> impl Iterator<Item = Option<usize>> {
        self.parameters.iter().zip(&call.args).map(|(parameter, arg)| {
            let from = arg.expr.data_type();
            let to = coercion::implicit_type(from, std::slice::from_ref(&parameter.accepts), call.config)?;
            Some(match from {
                _ if parameter.accepts.accepts(from) => 0,
                _ if to != DataType::String && can_up_cast(from, &to) => 1,
                _ => 100,
            })
        })
    }
}

impl Parameter {
    /// Parses names without types, as a resolver declares them.
    pub fn parse_list(list: &'static str) -> Vec<Self> {
        split(list).map(|parameter| Self::parse(parameter, false)).collect()
    }

    fn parse(text: &'static str, typed: bool) -> Self {
        let (head, default) = text.split_once(" = ").map_or((text, None), |(head, default)| (head, Some(default)));
        let named = head.split_once(' ').filter(|(name, _)| !name.contains(['<', '(']));
        let (name, type_name) = if typed { named.unwrap_or(("", head)) } else { (head, "any") };
        let accepts = match type_name {
            "any" => Accepts::Any,
            "decimal" => Accepts::Decimal,
            "time" => Accepts::Time,
            "year_month" => Accepts::YearMonth,
            "day_time" => Accepts::DayTime,
            other => Accepts::Type(parse_type(other)),
        };
        Self { name, accepts, default: default.map(parse_default) }
    }
}

pub(crate) fn counts(parameters: &[Parameter]) -> std::ops::RangeInclusive<usize> {
    parameters.iter().take_while(|parameter| parameter.default.is_none()).count()..=parameters.len()
}

/// Splits at the commas that are outside brackets and quotes.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quoted) = (0, false);
    let separator = move |c: char| {
        match c {
            '\'' => quoted = !quoted,
            '(' | '<' if !quoted => depth += 1,
            ')' | '>' if !quoted => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && !quoted
    };
    list.split(separator).map(str::trim).filter(|item| !item.is_empty())
}

fn parse_type(text: &str) -> DataType {
    use DataType::*;
    if let Some((name, inner)) = text.strip_suffix(['>', ')']).and_then(|text| text.split_once(['<', '('])) {
        let nullable = |part: &str| !part.ends_with(" not null");
        let part = |part: &str| parse_type(part.trim_end_matches(" not null"));
        let number = |digits: &str| digits.parse().expect("a type in a signature takes numbers");
        return match (name, split(inner).collect_vec().as_slice()) {
            ("array", [element]) => DataType::array(part(element), nullable(element)),
            ("map", [key, value]) => DataType::map(part(key), part(value), nullable(value)),
            ("decimal", [precision, scale]) => Decimal(number(precision), number(scale)),
            ("time", [precision]) => Time(number(precision)),
            _ => panic!("a signature has the unknown type {text}"),
        };
    }
    let simple = [Boolean, Byte, Short, Int, Long, Float, Double, String, Binary, Date, Timestamp, TimestampNtz];
    match text {
        "year_month" => DataType::YEAR_TO_MONTH,
        "day_time" => DataType::DAY_TO_SECOND,
        "interval" => CalendarInterval,
        "time" => Time(6),
        "void" => Null,
        "variant" => Variant,
        _ => simple
            .into_iter()
            .find(|candidate| candidate.to_string() == text)
            .unwrap_or_else(|| panic!("a signature has the unknown type {text}")),
    }
}

fn parse_default(text: &str) -> Typed {
    match text {
        "null" => Typed::literal(Value::Null, DataType::Null),
        "true" | "false" => Typed::literal(text == "true", DataType::Boolean),
        _ => match (text.parse::<i64>(), text.parse::<f64>()) {
            (Ok(n), _) => Typed::literal(n, if i32::try_from(n).is_ok() { DataType::Int } else { DataType::Long }),
            (_, Ok(x)) => Typed::literal(Value::float(x), DataType::Double),
            _ => Typed::literal(text.trim_matches('\''), DataType::String),
        },
    }
}

pub(crate) fn describe_counts(counts: impl Iterator<Item = usize>) -> String {
    let counts = counts.sorted().dedup().collect_vec();
    if let [only] = counts[..] { only.to_string() } else { format!("{counts:?}") }
}

/// Checks the number of arguments and appends the defaults of those left out.
pub(crate) fn complete(call: &mut Invocation, parameters: &[Parameter]) -> Result<()> {
    call.arity(counts(parameters))?;
    call.args.extend(parameters[call.args.len()..].iter().filter_map(|parameter| parameter.default.clone()));
    Ok(())
}

/// Puts named arguments in their positions.
pub(crate) fn arrange(
    function: &str,
    parameters: &[Parameter],
    positional: Vec<Typed>,
    named: Vec<(String, Typed)>,
) -> Result<Vec<Typed>> {
    let given = positional.len();
    let mut slots = positional.into_iter().map(Some).pad_using(parameters.len(), |_| None).collect_vec();
    for (name, value) in named {
        let names = || names::closest(&name, parameters.iter().map(|p| p.name), |name| name.to_string());
        let position = parameters.iter().position(|parameter| parameter.name.eq_ignore_ascii_case(&name));
        match position.ok_or_else(|| errors::unknown_parameter(function, &name, names()))? {
            position if position < given => return Err(errors::parameter_given_twice(function, name)),
            position if slots[position].is_some() => return Err(errors::parameter_named_twice(function, name)),
            position => slots[position] = Some(value),
        }
    }
    let fill = |(position, slot): (usize, Option<Typed>)| {
        slot.or_else(|| parameters[position].default.clone())
            .ok_or_else(|| errors::missing_parameter(function, parameters[position].name, position))
    };
    slots.into_iter().enumerate().map(fill).collect()
}

/// Chooses among the signatures of `name`, and builds the call.
pub(crate) fn resolve(call: &mut Invocation, name: &str) -> Result<Expr> {
    let all = lookup_internal(name).map_or(&[][..], |definition| &definition.overloads);
    let candidates = all.iter().filter(|o| counts(&o.parameters).contains(&call.args.len())).collect_vec();
    let reachable = candidates.iter().filter_map(|o| Some((o.distances(call).sum::<Option<usize>>()?, o)));
    // If none fits, the one that gets furthest reports the error.
    let furthest = || candidates.iter().rev().max_by_key(|o| o.distances(call).while_some().count());
    let Some(&chosen) = reachable.min_by_key(|(distance, _)| *distance).map(|(_, o)| o).or_else(furthest) else {
        return Err(call.wrong_arity(describe_counts(all.iter().flat_map(|o| counts(&o.parameters)))));
    };
    complete(call, &chosen.parameters)?;
    if name == call.name {
        call.template = call.template.or(chosen.label);
    }
    if chosen.tries {
        call.semantics.mode = EvalMode::Try;
    }
    for (position, parameter) in chosen.parameters.iter().enumerate() {
        if let Err(error) = call.expect(position, std::slice::from_ref(&parameter.accepts)) {
            if !error.is("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE") {
                return Err(error);
            }
            let choices = candidates.iter().filter_map(|o| Some(o.parameters.get(position)?.accepts.clone()));
            return Err(call.unexpected_type(position, Accepts::describe(&choices.unique().collect_vec())));
        }
    }
    let nullable = match chosen.definition.nullable {
        Nullable::Always => true,
        Nullable::Never => false,
        Nullable::Arguments => call.any_nullable() || call.semantics.mode == EvalMode::Try,
        Nullable::UnlessAnsi => call.any_nullable() || !call.is_ansi(),
    };
    let setting = |key: &fn() -> &'static str| Expr::literal(call.config.text(key()).unwrap_or(""), DataType::String);
    let args = call.exprs().into_iter().chain(chosen.definition.settings.iter().map(setting)).collect();
    Ok(call.build_with(name, args, chosen.result.clone().unwrap_or_else(|| call.data_type(0)), nullable))
}

/// The value of the setting that analysis put at `position` of a call.
pub fn captured_setting<T: SettingValue>(call: &Expr, position: usize) -> Result<T> {
    let text = call.args().get(position).and_then(|arg| arg.as_literal()?.as_str());
    text.and_then(T::parse).ok_or_else(|| favilla_common::errors::internal("A call has lost its setting"))
}
