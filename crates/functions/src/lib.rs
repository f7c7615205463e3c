//! The function registry, coercion rules, casts, operators and the one evaluator.
//!
//! Analysis calls [`resolve`], which turns a name and typed arguments into an [`favilla_plan::Expr`]. Execution gives
//! that to an [`Evaluator`], which finds each call's kernel by its name and argument types.
//!
//! # Defining a function
//!
//! Start with `use favilla_functions::prelude::*`. The doc comment becomes the text of `DESCRIBE FUNCTION`.
//!
//! ## Fixed types, row by row: `#[function]`
//!
//! ```ignore
//! #[function("factorial(int) -> bigint")]
//! fn factorial(n: i32) -> Option<i64> { .. }
//!
//! #[function("lpad(str string, len int, pad string = ' ') -> string")]
//! fn lpad(text: &str, length: i32, pad: &str, out: &mut String) { .. }
//!
//! #[function("rlike(string, string) -> boolean", alias = "regexp, regexp_like", label = "RLIKE")]
//! fn rlike(text: &str, #[prepare(compile)] pattern: &Regex) -> bool { .. }
//! ```
//!
//! The attribute adds the casts, the loop and the registration. Several signatures in one attribute, or on several
//! Rust functions, are overloads: an exact match wins, then a safe widening, then the first in the file that a cast
//! reaches. Parameter names allow `name => value`. Defaults are integers, `'text'`, `true`, `false` or `null`.
//!
//! | SQL type | Rust parameter or result |
//! |---|---|
//! | `boolean`, `tinyint`, `smallint`, `int`, `bigint`, `float`, `double` | `bool`, `i8` to `i64`, `f32`, `f64` |
//! | `string`, `binary` | `&str`, `&[u8]`; results may also be owned or `Cow` |
//! | `date`, `year_month` | `i32` days or months |
//! | `timestamp`, `timestamp_ntz`, `day_time`, `time` | `i64` microseconds; nanoseconds for `time` |
//! | `interval` | `IntervalMonthDayNano`, whose last part holds microseconds |
//! | `variant`, as a parameter | [`variant::Variant`] |
//! | `decimal(p,s)`; any `decimal` as a parameter | `i128` digits |
//! | `array<string>`, `array<int not null>`, `map<string,string>`; `any` as a parameter | `Value`, which is slow |
//! | `same`, as a result | the type of the first argument |
//!
//! A NULL argument gives NULL without a call, unless its parameter is an `Option`. The result may be wrapped in
//! `Option`, `Result` or both. These parameters, in any position, are not SQL arguments:
//!
//! - `out: &mut String` or `out: &mut Vec<u8>` starts empty and takes the result; the function then returns `()`,
//!   wrapped or not.
//! - `&Zone` (the session's), `EvalMode`, `&Semantics` and [`&Args`](Args) (for the argument types).
//! - `#[setting(KEY)] value: T` is a setting, captured during analysis.
//!
//! `#[prepare(f)] pattern: &T` takes a string argument through `f(&str) -> Result<T>` only when its text changes.
//! `#[prepare(f, a, b)]` calls `f(text, a, b)`, where `a` and `b` are expressions that may name the parameters above.
//!
//! | Option | Meaning |
//! |---|---|
//! | `alias = "a, b"` | Other names. The label shows the name that was called. |
//! | `label = "SQRT"`, `label = "({0} LIKE {1})"` | The name in the label, or the whole label. |
//! | `ansi` | An `Err` is raised in ANSI mode, and is NULL otherwise. |
//! | `try_alias = "try_f"` | A name that runs in `EvalMode::Try`, where an `Err` is NULL. |
//! | `nullable = always`, `never` or `arguments` | The default is `always` for an `Option` result, else `arguments`. |
//! | `internal` | Users cannot call it; resolvers can. |
//!
//! ## Anything else: `#[resolver]` and `#[kernel]`
//!
//! ```ignore
//! #[resolver("array_size")]
//! fn array_size(call: &mut Invocation) -> Result<Expr> {
//!     call.arity(1..=1)?;
//!     call.expect(0, &[Accepts::Array])?;
//!     Ok(call.build("array_size", DataType::Int, call.any_nullable()))
//! }
//!
//! #[kernel("array_size")]
//! fn count_elements(args: &Args) -> Result<ArrayRef> { .. }
//! ```
//!
//! A resolver checks and casts the arguments through an [`Invocation`] and returns any expression: a call of a kernel
//! or of a `#[function]`, a rewrite into other functions, an aggregate or a window function. It takes precedence over
//! `#[function]`s of the same name, and reaches them with [`Invocation::overloads`]. It takes several names, `label`,
//! `internal` and these options:
//!
//! | Option | Meaning |
//! |---|---|
//! | `aggregate`, `window`, `generator` | Its [`Category`]. |
//! | `parameters = "text, upper = 'X'"` | Names for `name => value`, and defaults. Also checks the arity. |
//! | `lambda = f` | Makes it higher-order. See [`LambdaTyper`], and [`Args::lambda`] for the kernel's side. |
//!
//! A function refuses collated strings until `collation/calls.rs` says what it does with them. One that reads the bytes
//! of a string, or reads it as Java would, is listed in `strays.rs`.
//!
//! A kernel returns [`Args::rows`] values in exactly the layout of the call's type, and handles NULL itself. With
//! `#[kernel("name", prepare)] fn(call: &Expr) -> Result<Kernel>` it can do work once, from the types and literals.

extern crate self as favilla_functions;

pub mod arrays;
mod cast;
pub mod coercion;
pub mod collation;
pub mod compare;
pub mod datetime;
mod datum;
pub mod decimal;
pub mod errors;
mod evaluator;
mod foldable;
mod forms;
pub mod hash;
mod invocation;
mod label;
mod missing;
mod operators;
pub mod pattern;
pub mod random;
mod registry;
mod resolve;
pub mod rows;
pub mod settings;
mod signature;
pub mod spatial;
mod strays;
pub mod text;
pub mod variant;

pub use cast::{can_cast, can_store_assign, can_up_cast, cast, cast_array, refusal as cast_refusal, store_cast};
pub use coercion::Accepts;
pub use datum::{Args, Datum, Kernel, TaskState};
pub use evaluator::{Evaluator, Lambda, evaluate_constant, is_foldable};
pub use favilla_macros::{function, kernel, resolver};
pub use foldable::is_constant_argument;
pub use forms::{FORMS, Form};
pub use invocation::Invocation;
pub use label::{Typed, literal_label, ordinal};
pub use missing::unknown_function;
pub use operators::{extract, structure};
pub use registry::{Category, Definition, LambdaTyper, can_fail, definitions, is_strict, lookup};
pub use resolve::{lambda_parameters, resolve, resolve_named, semantics};

/// What a module that defines functions needs.
pub mod prelude {
    pub use std::sync::Arc;

    pub use arrow::array::{Array, ArrayRef, AsArray};
    pub use favilla_common::{DataType, Field, Result, Value};
    pub use favilla_plan::{EvalMode, Expr, Semantics};

    pub use crate::datetime::Zone;
    pub use crate::{Accepts, Args, Datum, Invocation, Kernel, Typed, function, kernel, resolver};
}

/// What the attributes expand to.
#[doc(hidden)]
pub mod expansion {
    pub use inventory::submit;

    pub use crate::registry::{Entry, Item, Resolver};
    pub use crate::signature::{Nullable, Overloads, captured_setting};
}
