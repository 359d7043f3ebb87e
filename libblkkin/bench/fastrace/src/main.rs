// SPDX-License-Identifier: MIT
//! The counterpart of `spans.cc` for the fastrace crate, with the same arguments and output.
//!
//! `fastrace` uses `Span`, which may pass between threads as a libblkkin context may.
//! `fastrace-local` uses the cheaper `LocalSpan`, which may not. The time includes fastrace's
//! collector thread, but no export: the reporter only counts.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, process, thread};

use fastrace::collector::{Config, Reporter};
use fastrace::prelude::*;
use rustix::time::{ClockId, clock_gettime};

const INNER_TIMESTAMPS: usize = 6;
const OBJECT: &str = "rbd_data.10226b8b4567.0000000000000003";
const SPANS_PER_TRACE: usize = 25;

static REPORTED: AtomicUsize = AtomicUsize::new(0);

struct Counter {
    annotations: usize,
}

impl Reporter for Counter {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        let mut count = 0;
        for span in spans.iter().filter(|span| span.name == "op") {
            if span.events.len() + span.properties.len() != self.annotations {
                eprintln!("fastrace lost annotations, so its time is too low.");
                process::exit(1);
            }
            count += 1;
        }
        REPORTED.fetch_add(count, Relaxed);
    }
}

fn properties(offset: usize) -> [(&'static str, Cow<'static, str>); 2] {
    [
        ("object", OBJECT.into()),
        ("offset", offset.to_string().into()),
    ]
}

fn shared_spans(root: &Span, annotated: bool) {
    for i in 0..SPANS_PER_TRACE {
        let span = Span::enter_with_parent("op", root);
        if annotated {
            let span = span.with_properties(|| properties(i));
            for _ in 0..INNER_TIMESTAMPS {
                span.add_event(Event::new("event"));
            }
        }
    }
}

fn local_spans(root: &Span, annotated: bool) {
    let _parent = root.set_local_parent();
    for i in 0..SPANS_PER_TRACE {
        let span = LocalSpan::enter_with_local_parent("op");
        if annotated {
            let _span = span.with_properties(|| properties(i));
            for _ in 0..INNER_TIMESTAMPS {
                LocalSpan::add_event(Event::new("event"));
            }
        }
    }
}

fn cpu_ns() -> f64 {
    let now = clock_gettime(ClockId::ProcessCPUTime);
    now.tv_sec as f64 * 1e9 + now.tv_nsec as f64
}

fn usage() -> ! {
    eprintln!("usage: fastrace-spans fastrace|fastrace-local bare|annotated THREADS SPANS");
    process::exit(2)
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [tracer, shape, threads, spans] = &arguments[..] else {
        usage()
    };
    let record = match tracer.as_str() {
        "fastrace" => shared_spans,
        "fastrace-local" => local_spans,
        _ => usage(),
    };
    let (Ok(threads @ 1..), Ok(spans)) = (threads.parse::<usize>(), spans.parse::<usize>()) else {
        usage()
    };
    let annotated = shape == "annotated";
    let traces = spans / SPANS_PER_TRACE / threads;
    let total = traces * SPANS_PER_TRACE * threads;

    let annotations = if annotated { INNER_TIMESTAMPS + 2 } else { 0 };
    fastrace::set_reporter(Counter { annotations }, Config::default());
    // Its first span calibrates its clock.
    drop(Span::root("start", SpanContext::random()));

    let start = cpu_ns();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                for _ in 0..traces {
                    record(&Span::root("read", SpanContext::random()), annotated);
                }
                // What did not fit a thread's queue moves on only with its next span.
                while REPORTED.load(Relaxed) < total {
                    drop(Span::root("drain", SpanContext::random()));
                    fastrace::flush();
                    thread::sleep(Duration::from_millis(10));
                }
            });
        }
    });
    println!("{:.2}", (cpu_ns() - start) / total as f64);
}
