//! Throttling and pressure stall information from one node's `/metrics/cadvisor`.

use jiff::Timestamp;
use plimsoll_core::{PerResource, learn::PressureSample};

use super::exposition::{ContainerKey, Endpoint, Previous, Scrape};
use crate::{
    batch::{ContainerPressure, PRESSURE_SERIES},
    prometheus::Point,
};

/// As of the last scrape.
#[derive(Default)]
pub(crate) struct PressureCounters(Previous<Counters>);

/// One measurement of a container. A series that it lacks is NaN, which takes half the room of `None`.
#[derive(Clone, Copy)]
struct Counters {
    time: Timestamp,
    values: [f64; 4],
}

impl Counters {
    fn new(points: [Option<Point>; 4]) -> Self {
        let time = points.iter().flatten().map(|point| point.time).max().unwrap_or_default();
        Self { time, values: points.map(|point| point.map_or(f64::NAN, |point| point.value)) }
    }
}

impl Endpoint<4> for PressureCounters {
    type Report = ContainerPressure;

    const PATH: &str = "/metrics/cadvisor";
    const SERIES: [&str; 4] = PRESSURE_SERIES;

    fn advance(&mut self, node: &str, scrape: Scrape<4>) -> Vec<ContainerPressure> {
        let (mut reports, mut measured) = (Vec::new(), Vec::with_capacity(scrape.len()));
        for (key, points) in scrape {
            let counters = Counters::new(points);
            measured.push((key.hashed(), counters));
            let sample = match self.0.get(&key) {
                Some(before) => between(before, &counters),
                None => Some(since_start(&counters)),
            };
            let Some(sample) = sample else { continue };
            let ContainerKey { namespace, pod, container } = key;
            let reported_by = Some(node.into());
            reports.push(ContainerPressure { namespace, pod, container, reported_by, sample });
        }
        self.0 = Previous::new(measured);
        reports
    }
}

/// `None` if cAdvisor has not measured again, or the container has restarted.
fn between(before: &Counters, after: &Counters) -> Option<PressureSample> {
    let seconds = after.time.duration_since(before.time).as_secs_f64();
    let growth: [f64; 4] = std::array::from_fn(|index| after.values[index] - before.values[index]);
    if seconds <= 0.0 || growth.iter().any(|it| *it < 0.0) || growth.iter().all(|it| it.is_nan()) {
        return None;
    }
    let [periods, throttled, cpu, memory] = growth.map(|it| zero_if_missing(it) / seconds);
    let stalled = PerResource { cpu, memory };
    Some(PressureSample { since: before.time, throttled: share(throttled, periods), stalled })
}

/// Enough to keep a first recommendation from lowering a container that has been throttled all along.
fn since_start(counters: &Counters) -> PressureSample {
    let [periods, throttled, ..] = counters.values.map(zero_if_missing);
    let throttled = share(throttled, periods);
    PressureSample { since: Timestamp::MIN, throttled, ..PressureSample::default() }
}

fn zero_if_missing(value: f64) -> f64 {
    if value.is_nan() { 0.0 } else { value }
}

fn share(throttled: f64, periods: f64) -> f64 {
    if periods > 0.0 { throttled / periods } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::{super::exposition::parse, *};

    fn advance(
        counters: &mut PressureCounters,
        values: [f64; 4],
        second: i64,
    ) -> Vec<PressureSample> {
        let mut text = String::new();
        for (name, value) in
            PRESSURE_SERIES.into_iter().zip(values).filter(|(_, value)| *value >= 0.0)
        {
            for container in ["app", ""] {
                text += &format!(
                    "{name}{{container=\"{container}\",id=\"/kubepods/a\",image=\"a.b/c:1\",name=\"0f\",\
                     namespace=\"team\",pod=\"web\"}} {value} {second}000\n"
                );
            }
        }
        let reports =
            counters.advance("node1", parse(&text, PRESSURE_SERIES, Timestamp::UNIX_EPOCH));
        reports.into_iter().map(|report| report.sample).collect()
    }

    #[test]
    fn shares_are_taken_between_two_measurements_of_one_run() {
        let counters = &mut PressureCounters::default();
        let sample = |since, throttled, cpu, memory| {
            let since = Timestamp::from_second(since).unwrap_or(Timestamp::MIN);
            [PressureSample { since, throttled, stalled: PerResource { cpu, memory } }]
        };
        assert_eq!(
            advance(counters, [100.0, 72.0, 9.0, 0.0], 10),
            sample(i64::MIN, 0.72, 0.0, 0.0)
        );
        assert_eq!(advance(counters, [200.0, 82.0, 14.0, 1.0], 20), sample(10, 0.1, 0.5, 0.1));
        assert_eq!(advance(counters, [200.0, 82.0, 14.0, 1.0], 20), []);
        assert_eq!(advance(counters, [5.0, 5.0, 0.0, 0.0], 30), []);
        assert_eq!(advance(counters, [5.0, 5.0, -1.0, -1.0], 40), sample(30, 0.0, 0.0, 0.0));
    }
}
