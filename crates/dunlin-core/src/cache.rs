//! Hints for the processor's cache. They change nothing but speed.
//!
//! A replay of thousands of workers touches each one rarely, and would spend most of its time
//! waiting for memory. But it knows which worker is next, and can ask for it an event early.

const LINE_BYTES: usize = 64;

/// Starts to load the value, without waiting for it.
#[inline(always)]
pub fn warm<T>(value: &T) {
    warm_bytes(value, size_of::<T>());
}

/// The same for an element of an array, and for the place after it.
#[inline(always)]
pub(crate) fn warm_with_next<T>(element: &T) {
    warm_bytes(element, 2 * size_of::<T>());
}

#[inline(always)]
fn warm_bytes<T>(from: &T, bytes: usize) {
    let start = std::ptr::from_ref(from).cast::<u8>();
    for line in 0..bytes.div_ceil(LINE_BYTES) {
        branches::prefetch_read_data::<u8, 0>(start.wrapping_add(line * LINE_BYTES));
    }
    branches::prefetch_read_data::<u8, 0>(start.wrapping_add(bytes.saturating_sub(1)));
}
