//! Checks on other machines, and sharing out the slots of this one.

mod slots;
