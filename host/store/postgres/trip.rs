//! Statements that go to the server together, so that they cost one round trip.

use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

pub type Param<'a> = Box<dyn ToSql + Send + Sync + 'a>;

/// Boxes each of a statement's parameters.
macro_rules! params {
    ($($param:expr),* $(,)?) => {
        vec![$(Box::new($param) as $crate::store::postgres::trip::Param<'_>),*]
    };
}
pub(super) use params;

#[derive(Default)]
pub struct Trip<'a>(pub(super) Vec<(&'static str, Vec<Param<'a>>)>);

/// Where a statement's rows will be found. None stands for one that was not needed.
pub type Stub = Option<usize>;

impl<'a> Trip<'a> {
    pub fn add(&mut self, sql: &'static str, params: Vec<Param<'a>>) -> Stub {
        self.0.push((sql, params));
        Some(self.0.len() - 1)
    }

    /// Adds the statement unless there are no `rows` for it to work on.
    pub fn add_for<T>(
        &mut self,
        rows: &[T],
        sql: &'static str,
        params: impl FnOnce() -> Vec<Param<'a>>,
    ) -> Stub {
        if rows.is_empty() { None } else { self.add(sql, params()) }
    }
}

pub struct Answers(pub(super) Vec<Vec<Row>>);

impl Answers {
    pub fn rows(&self, stub: Stub) -> &[Row] {
        stub.and_then(|place| self.0.get(place)).map_or(&[], Vec::as_slice)
    }
}

/// One array parameter.
pub fn column<'a, R, T>(rows: &'a [R], value: impl FnMut(&'a R) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}
