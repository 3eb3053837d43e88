//! Hints for the processor's cache. They change nothing but speed.
//!
//! A replay of thousands of workers touches each one rarely, and would spend most of its time
//! waiting for memory. But it knows which worker is next, and can ask for it an event early.

const LINE_BYTES: usize = 64;

/// Starts to load the value, without waiting for it.
#[inline(always)]
pub fn warm<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    for line in 0..size_of::<T>().div_ceil(LINE_BYTES) {
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(line * LINE_BYTES));
    }
    branches::prefetch_read_data::<u8, 0>(start.wrapping_add(size_of::<T>().saturating_sub(1)));
}
