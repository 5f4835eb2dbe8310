//! What a viewer tells a console.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub rows: NonZeroU16,
    pub columns: NonZeroU16,
}

impl Size {
    pub fn new(rows: u16, columns: u16) -> Self {
        let sane = |cells: u16| NonZeroU16::new(cells.clamp(2, 1000)).unwrap_or(NonZeroU16::MIN);
        Self { rows: sane(rows), columns: sane(columns) }
    }
}

/// What a viewer sends, one line of JSON each.
#[derive(Serialize, Deserialize)]
pub(super) enum Input {
    Keys(Vec<u8>),
    Resize(Size),
}
