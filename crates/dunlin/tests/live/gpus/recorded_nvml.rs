//! A stand-in for NVIDIA's library, which the tests build by itself. It answers from the file that
//! `RECORDED_NVML` names: for each card a line of its name, MiB in all, reserved and used, use in
//! percent and pids, with `|` between them.

#![allow(unsafe_code, non_snake_case, clippy::undocumented_unsafe_blocks)]

/// NVML's codes.
const SUCCESS: u32 = 0;
const INSUFFICIENT_SIZE: u32 = 7;

#[repr(C)]
struct Memory {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

fn cards() -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(std::env::var("RECORDED_NVML").unwrap()).unwrap_or_default();
    text.lines().map(|line| line.split('|').map(String::from).collect()).collect()
}

/// A handle is a place, from one.
fn field(device: usize, column: usize) -> String {
    cards().get(device - 1).map(|card| card[column].clone()).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> u32 {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> u32 {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(count: &mut u32) -> u32 {
    *count = cards().len() as u32;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, device: &mut usize) -> u32 {
    *device = index as usize + 1;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetName(device: usize, name: &mut [u8; 64], _length: u32) -> u32 {
    let text = field(device, 0) + "\0";
    name[..text.len()].copy_from_slice(text.as_bytes());
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(device: usize, memory: &mut Memory) -> u32 {
    [memory.total, memory.reserved, memory.used] =
        [1, 2, 3].map(|column| field(device, column).parse().unwrap_or(0u64) << 20);
    memory.free = memory.total - memory.reserved - memory.used;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetUtilizationRates(device: usize, rates: &mut [u32; 2]) -> u32 {
    rates[0] = field(device, 4).parse().unwrap_or(0);
    SUCCESS
}

/// Each entry opens with the pid, and has six words in all.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetComputeRunningProcesses_v3(
    device: usize,
    count: &mut u32,
    entries: *mut [u32; 6],
) -> u32 {
    let pids: Vec<u32> = field(device, 5).split_whitespace().flat_map(str::parse).collect();
    if std::mem::replace(count, pids.len() as u32) < pids.len() as u32 {
        return INSUFFICIENT_SIZE;
    }
    for (place, pid) in pids.into_iter().enumerate() {
        unsafe { entries.add(place).write([pid, 0, 0, 0, 0, 0]) };
    }
    SUCCESS
}
