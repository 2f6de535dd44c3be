//! An expression tree whose every node has a type.

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::evaluate::Evaluator;
use super::functions::{Extreme, ValueSet};
use super::kernel::{Abort, Failure, Kernel, Limits};
use super::source::{Mistake, Span};
use super::types;

/// What checking a part of an expression gives.
pub type Bound<T = Expr> = Result<T, Mistake>;

pub struct Expr {
    pub node: Node,
    pub data_type: DataType,
    pub span: Span,
    pub literal: Option<Literal>,
    /// For a list that may stand where a single value is needed, which of its values that is.
    pub single_value: Option<Extreme>,
}

/// The literals that take the type of the other operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Literal {
    /// It takes any integer type that holds it.
    Integer(i128),
    /// It is cast to any type.
    String,
}

/// Apart from `Call`, a node computes an operand only for the rows whose result depends on it.
pub enum Node {
    /// An array of one value.
    Constant(ArrayRef),
    /// An index into the expression's columns.
    Column(usize),
    /// With a `failure`, a row has failed if the kernel gives null although no argument is null.
    Call {
        kernel: Kernel,
        args: Vec<Expr>,
        failure: Option<Failure>,
    },
    /// `OR` if the value that decides is true, and `AND` if it is false.
    Logic {
        decisive: bool,
        terms: Vec<Expr>,
    },
    /// Each branch is a condition, or a value to compare `operand` with, and then a result.
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    In {
        value: Box<Expr>,
        constants: ValueSet,
        others: Vec<Expr>,
    },
    /// Gives null for a row that fails.
    Try(Box<Expr>),
}

impl Expr {
    pub fn new(node: Node, data_type: DataType, span: Span) -> Self {
        Self { node, data_type, span, literal: None, single_value: None }
    }

    pub fn constant(value: ArrayRef, span: Span) -> Self {
        let data_type = value.data_type().clone();
        Self::new(Node::Constant(value), data_type, span)
    }

    pub fn null(data_type: &DataType, span: Span) -> Self {
        Self::constant(arrow_array::new_null_array(data_type, 1), span)
    }

    pub fn as_constant(&self) -> Option<&ArrayRef> {
        if let Node::Constant(value) = &self.node { Some(value) } else { None }
    }

    /// Computes a call on constants now. If that fails it would fail for every row, so it is a mistake.
    pub fn folded(self) -> Bound {
        if !matches!(&self.node, Node::Call { args, .. } if args.iter().all(|arg| arg.as_constant().is_some())) {
            return Ok(self);
        }
        let mut evaluator = Evaluator::new(&[], Limits::NONE);
        let (value, failed) = (evaluator.evaluate(&self, &[0]), evaluator.into_failures().pop_first());
        let cause = match (value, failed) {
            (Ok(value), None) => return Ok(Self::constant(value, self.span)),
            (Ok(_), Some((_, failed))) => failed.cause,
            (Err(Abort::Run(error)), _) => error.to_string(),
            (Err(Abort::Arrow(error)), _) => error.to_string(),
        };
        let hint = match types::is_time(&self.data_type) {
            true => "write a date as '2024-12-31', and a time as '2024-12-31 23:59:59'",
            false => "this would fail for every row",
        };
        Err(Mistake::new(&self.span, cause, hint))
    }
}
