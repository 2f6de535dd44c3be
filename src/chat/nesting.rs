//! Keeps a template from nesting values until the stack overflows, since printing, comparing and freeing them all recurse.
//!
//! Only a namespace carries a value from one iteration of a loop to the next. So [`rewrite`](super::rewrite) passes each
//! value that is assigned to one through a check.

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::message::Message;
use super::printed::is_data;

/// The name of the function that checks an assigned value, and returns what to store.
pub const STORED: &str = "_stored";
/// Data is not nested as deeply as this, but a template could build a value that is.
pub const MAX_DEPTH: usize = 200;
/// The check walks the whole value, and so few assignments cannot nest one deeply. Most conversations need no more.
const UNCHECKED_ASSIGNMENTS: usize = 256;

/// How many lists and maps one rendering has assigned.
struct Assignments(usize);

pub fn add_to(environment: &mut Environment) {
    environment.add_function(STORED, stored);
}

fn stored(state: &mut State, value: Value) -> Result<Value, Error> {
    if value.as_object().is_none() {
        return Ok(value);
    }
    let Assignments(count) = state.get_or_insert_extension(Assignments(0));
    *count += 1;
    if *count <= UNCHECKED_ASSIGNMENTS {
        return Ok(value);
    }
    check_depth(state, &value, 0)?;
    // A slice is a view that holds the list before it, so slices of slices would nest unseen.
    Ok(if value.kind() == ValueKind::Iterable { value.try_iter()?.collect() } else { value })
}

fn check_depth(state: &State, value: &Value, depth: usize) -> Result<(), Error> {
    // A list can hold one value many times over, so the walk may cost far more than making it did.
    state.consume_fuel(1)?;
    let is_from_data = is_data(value) || value.downcast_object_ref::<Message>().is_some();
    let Some(object) = value.as_object().filter(|_| !is_from_data) else { return Ok(()) };
    if depth == MAX_DEPTH {
        return Err(Error::new(ErrorKind::InvalidOperation, format!("it nests a value more than {MAX_DEPTH} deep")));
    }
    let mut children = object.try_iter_pairs().into_iter().flatten();
    children.try_for_each(|(key, child)| [key, child].iter().try_for_each(|it| check_depth(state, it, depth + 1)))
}
