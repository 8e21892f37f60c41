// SPDX-License-Identifier: GPL-2.0-only
//! The functions of the C library, libgcc and the runtime that need more than the usual.

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Ordinary,
    /// It has no caller.
    Entry,
    /// It reads its caller's return address, to count the call.
    Profiler,
    /// It keeps its return address, to be jumped to later.
    Setjmp,
    /// It reads the stack's return addresses, and looks them up in .eh_frame.
    Unwinder,
    /// It would make stacks that the runtime does not know of.
    Refused,
}

impl Role {
    pub fn of(names: &[String]) -> Self {
        let role = |name: &String| match name.as_str() {
            "_start" | "_dl_start_user" => Some(Self::Entry),
            "mcount" | "_mcount" | "__fentry__" => Some(Self::Profiler),
            "__sigsetjmp" => Some(Self::Setjmp),
            "_Unwind_RaiseException"
            | "_Unwind_Resume"
            | "_Unwind_Resume_or_Rethrow"
            | "_Unwind_ForcedUnwind"
            | "_Unwind_Backtrace" => Some(Self::Unwinder),
            "setcontext" | "swapcontext" | "__morestack" => Some(Self::Refused),
            _ => None,
        };
        names.iter().find_map(role).unwrap_or(Self::Ordinary)
    }
}
