//! A trace as the back ends see it: rows of the store's views, and the calls between services.

use std::collections::{HashMap, HashSet};

use blkkin_assembly::{SIDE, State, Tree};
use serde::Deserialize;

/// The high half of the id under which a request is shown while it is in flight. Its spans are
/// numbered anew when it ends, and no back end can replace spans.
const IN_FLIGHT: &str = "0000000000000001";
/// The bit in which the id of a server span that the store lacks differs from its first child's.
const SERVER: u64 = 1 << 32;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Request {
    pub trace_id: String,
    pub op: Option<String>,
    pub vm: Option<String>,
    pub disk: Option<String>,
    pub volume: Option<String>,
    pub byte_offset: Option<i64>,
    pub byte_count: Option<i64>,
    pub state: String,
    pub weight: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Span {
    pub span_id: u64,
    pub parent_id: Option<u64>,
    pub host: String,
    pub service: String,
    pub layer: String,
    pub stage: String,
    pub kind: String,
    pub start_ns: i64,
    pub duration_ns: Option<i64>,
    pub critical_ns: Option<i64>,
    pub object: Option<String>,
    pub pg: Option<String>,
    pub peer: Option<String>,
    pub peer_host: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Annotation {
    pub span_id: u64,
    pub time_ns: i64,
    pub key: String,
    pub value: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Link {
    pub span_id: u64,
    pub to_trace_id: String,
    pub to_span_id: u64,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Trace {
    pub traces: [Request; 1],
    pub spans: Vec<Span>,
    pub annotations: Vec<Annotation>,
    pub links: Vec<Link>,
    /// Open spans are shown as lasting until then.
    pub now_ns: i64,
    /// The spans that the back ends have already.
    #[serde(skip)]
    pub sent: HashSet<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

/// A span with all that both back ends show of it.
#[derive(Debug)]
pub struct Shown<'a> {
    pub id: u64,
    pub parent: Option<u64>,
    pub name: &'a str,
    pub host: &'a str,
    pub service: &'a str,
    pub start_ns: i64,
    pub end_ns: i64,
    /// In a call between services: its side, and the other service if that is known.
    pub side: Option<Side>,
    pub remote: Option<&'a str>,
    pub tags: Vec<(&'a str, String)>,
    pub marks: Vec<(i64, &'a str)>,
    pub links: Vec<&'a Link>,
}

impl Trace {
    pub fn new(tree: &Tree, now_ns: i64) -> Self {
        let text = |handle: Option<u32>| Some(tree.value(handle?)?.to_string());
        let request = tree.request();
        let [vm, disk, volume] = request.map_or([const { None }; 3], |request| {
            request.names().map(|name| (!name.is_empty()).then(|| name.into_owned()))
        });
        let spans = tree.spans().map(|span| {
            let (process, stage) = (tree.process(span.part), tree.catalogue.entry(span.stage));
            let receiver = span.receiver().map(|part| tree.process(part));
            let [object, pg, peer] = span.keys().map(text);
            Span {
                span_id: tree.span_id(span),
                parent_id: tree.parent(span).map(|parent| tree.span_id(parent)),
                host: process.host.clone(),
                service: process.service.clone(),
                layer: stage.layer.clone(),
                stage: tree.stage_name(span).into_owned(),
                kind: stage.kind.clone(),
                start_ns: span.start,
                duration_ns: span.duration(),
                critical_ns: span.critical(),
                object,
                pg,
                peer: receiver.map(|receiver| receiver.service.clone()).or(peer),
                peer_host: receiver.map(|receiver| receiver.host.clone()),
            }
        });
        let annotations = tree.annotations().map(|note| Annotation {
            span_id: note.span_id,
            time_ns: note.time,
            key: tree.key_name(&note).into_owned(),
            value: note.value.map(|value| value.to_string()),
        });
        let links = tree.links().map(|link| Link {
            span_id: link.span_id,
            to_trace_id: format!("{:016x}", link.to_trace),
            to_span_id: link.to_span_id.into(),
        });
        let high = tree.high_id().map_or_else(String::new, |high| format!("{high:016x}"));
        let request = Request {
            trace_id: format!("{high}{:016x}", tree.id),
            op: request.map(|request| request.op.into()),
            vm,
            disk,
            volume,
            byte_offset: request.map(|request| request.offset as i64),
            byte_count: request.map(|request| request.bytes as i64),
            state: tree.state.name().into(),
            weight: tree.weight().map(|weight| weight as i64),
        };
        Self {
            traces: [request],
            spans: spans.collect(),
            annotations: annotations.collect(),
            links: links.collect(),
            now_ns,
            sent: HashSet::new(),
        }
    }

    fn is_in_flight(&self) -> bool {
        self.traces[0].state == State::InFlight.name()
    }

    /// The id that the back ends know it by.
    pub fn id(&self) -> String {
        let id = &self.traces[0].trace_id;
        let low = id.get(id.len().saturating_sub(16)..).unwrap_or(id);
        if self.is_in_flight() { format!("{IN_FLIGHT}{low}") } else { id.clone() }
    }

    fn annotate<'a>(&self, shown: &mut Shown<'a>, note: &'a Annotation) {
        match (note.key.as_str(), note.value.as_deref()) {
            (SIDE, Some("server")) => shown.side = Some(Side::Server),
            (SIDE, Some("client")) => shown.side = Some(Side::Client),
            // Under the id for the time in flight, there are no other tracers' spans.
            ("caller", Some(id)) if id.len() == 16 && !self.is_in_flight() => {
                shown.parent = u64::from_str_radix(id, 16).ok().or(shown.parent);
            }
            ("log", Some(text)) | (text, None) => shown.marks.push((note.time_ns, text)),
            (key, Some(value)) => shown.tags.push((key, value.into())),
        }
    }

    /// The spans. One whose children ran in another service is the client side of a call. Unless
    /// they are a server's side themselves, those children go under a new span for it.
    pub fn shown(&self) -> Vec<Shown<'_>> {
        let places: HashMap<u64, usize> =
            (0..).zip(&self.spans).map(|(place, span)| (span.span_id, place)).collect();
        let parent_of = |span: &Span| places.get(&span.parent_id?).copied();
        let mut shown: Vec<Shown> =
            self.spans.iter().map(|span| self.show(span, parent_of(span))).collect();
        for note in &self.annotations {
            if let Some(&place) = places.get(&note.span_id) {
                self.annotate(&mut shown[place], note);
            }
        }
        for link in &self.links {
            if let Some(&place) = places.get(&link.span_id) {
                shown[place].links.push(link);
            }
        }

        let mut servers = HashMap::new();
        for (place, span) in
            self.spans.iter().enumerate().filter(|(_, span)| span.peer_host.is_none())
        {
            let Some(client) = parent_of(span) else { continue };
            let caller = &self.spans[client];
            if (&caller.host, &caller.service) == (&span.host, &span.service)
                || shown[place].parent != span.parent_id
            {
                continue;
            }
            if shown[client].side != Some(Side::Server) {
                (shown[client].side, shown[client].remote) =
                    (Some(Side::Client), Some(&*span.service));
            }
            if shown[place].side == Some(Side::Server) {
                shown[place].remote = Some(&caller.service);
                continue;
            }
            let server = *servers.entry((client, &span.host, &span.service)).or_insert_with(|| {
                shown.push(Shown {
                    id: span.span_id ^ SERVER,
                    parent: Some(caller.span_id),
                    name: "serve",
                    side: Some(Side::Server),
                    remote: Some(&caller.service),
                    tags: Vec::new(),
                    marks: Vec::new(),
                    links: Vec::new(),
                    ..shown[place]
                });
                shown.len() - 1
            });
            shown[place].parent = Some(shown[server].id);
            shown[server].start_ns = shown[server].start_ns.min(shown[place].start_ns);
            shown[server].end_ns = shown[server].end_ns.max(shown[place].end_ns);
        }
        shown.retain(|span| ![span.id, span.id ^ SERVER].iter().any(|id| self.sent.contains(id)));
        shown
    }

    fn show<'a>(&'a self, span: &'a Span, parent: Option<usize>) -> Shown<'a> {
        let parent = parent.map(|place| &self.spans[place]);
        let number = |number: Option<i64>| number.map(|number| number.to_string());
        let mut tags = vec![
            ("layer", Some(span.layer.clone())),
            ("kind", Some(span.kind.clone())),
            ("critical_ns", number(span.critical_ns.filter(|&critical| critical > 0))),
            (
                "object",
                span.object
                    .clone()
                    .filter(|_| parent.is_none_or(|parent| parent.object != span.object)),
            ),
            ("pg", span.pg.clone().filter(|_| parent.is_none_or(|parent| parent.pg != span.pg))),
            ("peer", span.peer.clone()),
            ("peer_host", span.peer_host.clone()),
            ("open", span.duration_ns.is_none().then(|| "true".into())),
        ];
        if parent.is_none() {
            let [request] = self.traces.clone();
            tags.extend([
                ("op", request.op),
                ("vm", request.vm),
                ("disk", request.disk),
                ("volume", request.volume),
                ("byte_offset", number(request.byte_offset)),
                ("byte_count", number(request.byte_count)),
                ("state", Some(request.state)),
                ("weight", number(request.weight)),
            ]);
        }
        Shown {
            id: span.span_id,
            parent: span.parent_id,
            name: &span.stage,
            host: &span.host,
            service: &span.service,
            start_ns: span.start_ns,
            end_ns: span
                .duration_ns
                .map_or(self.now_ns.max(span.start_ns), |duration| span.start_ns + duration),
            side: None,
            remote: None,
            tags: tags.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
            marks: Vec::new(),
            links: Vec::new(),
        }
    }
}
