//! A comparison as a page with plots.

use maud::{Markup, html};

use super::report::{decibels, number, percent};
use super::{Causes, Comparison, EXACT_DB, Histogram, LayerError, OutputError};
use crate::page::{frame, legend, name, section, shares, short, table};
use crate::text::count;

/// How many of the worst layers get a card, and a badge in the plot.
const FEATURED: usize = 6;

pub fn render(comparison: &Comparison) -> String {
    let Comparison { reference, candidate, samples, outputs, layers, .. } = comparison;
    let subtitle = html! {
        "against " code { (reference) } ", on " (count(*samples, "sample")) " · "
        (count(layers.len(), "layer"))
    };
    let ranked: Vec<_> = (1..).zip(layers).collect();
    let worst = &ranked[..layers.partition_point(|it| it.own_db < EXACT_DB).min(FEATURED)];
    let body = html! {
        (section(
            "Outputs",
            "Errors are signal-to-noise ratios. Higher is closer: 20 dB is an error of 10%, and 40 dB of 1%.",
            html! { div.cards { @for output in outputs { (output_card(output)) } } },
        ))
        @if !worst.is_empty() {
            (section(
                "Where the error arises",
                "A bar is the error that a layer adds by itself, given the reference's own inputs; \
                 taller is worse, and colours show the cause. The line is the error of the whole model up to there. \
                 Click a layer to find it in the table.",
                plot(&ranked, worst.len()),
            ))
            (section(
                "The layers that add the most",
                "The reference's values, on a logarithmic scale, over the range that the layer's \
                 result can hold (shaded). Values beyond it are clipped.",
                html! { div.cards { @for &(rank, layer) in worst { (layer_card(rank, layer)) } } },
            ))
        }
        @if !layers.is_empty() {
            (section(
                "All layers",
                "Click a heading to sort. Layers that only move values, and add no error, are left out.",
                table(&COLUMNS, html! { @for &(rank, layer) in &ranked { (row(rank, layer)) } }),
            ))
        }
    };
    frame("comparison", &format!("{candidate}{}", comparison.place()), subtitle, body)
}

fn output_card(output: &OutputError) -> Markup {
    html! {
        div.card {
            (name(&output.name))
            p.figure { (decibels(output.sqnr_db)) }
            p.muted {
                "largest error " (number(output.largest_error))
                @if let Some(share) = output.top1_agreement { " · same top class in " (percent(share)) }
            }
        }
    }
}

const CAUSES: [(&str, &str); 3] = [("a", "rounding"), ("b", "weights"), ("c", "clipping")];

/// In the order of [`CAUSES`].
fn parts(causes: Causes) -> [f64; 3] {
    [causes.rounding, causes.weights, causes.clipping]
}

fn causes_in_words(causes: Causes) -> String {
    let each = CAUSES.iter().zip(parts(causes)).filter(|(_, share)| *share >= 0.005);
    let each = each.map(|((_, cause), share)| format!("{cause} {:.0}%", share * 100.0));
    each.collect::<Vec<_>>().join(", ")
}

const LEFT: f64 = 64.0;
const WIDTH: f64 = 1090.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = 290.0;
/// The strips under the plot: their height, and where each begins.
const STRIP: f64 = 12.0;
const BITS: f64 = BOTTOM + 10.0;
const CLIPPED: f64 = BITS + STRIP + 6.0;

/// Own and accumulated error in the order of running, with the worst at the top.
fn plot(ranked: &[(usize, &LayerError)], featured: usize) -> Markup {
    let mut layers = ranked.to_vec();
    layers.sort_by_key(|(_, layer)| layer.position);
    let figures = layers.iter().flat_map(|(_, layer)| [layer.own_db, layer.accumulated_db]);
    let worst = (figures.fold(EXACT_DB, f64::min).max(-20.0) / 10.0).floor() as i32 * 10;
    // The cleanest layers must not squeeze the rest.
    let clean = ranked[(ranked.len() - 1) * 2 / 3].1.own_db;
    let best = ((clean / 10.0).floor() as i32 * 10 + 10).clamp(worst + 30, worst + 50);
    let y = |db: f64| {
        let depth = ((db - f64::from(worst)) / f64::from(best - worst)).clamp(0.0, 1.0);
        short(TOP + depth * (BOTTOM - TOP))
    };
    let pitch = WIDTH / layers.len() as f64;
    let middle = |position: usize| short(LEFT + (position as f64 + 0.5) * pitch);
    let is_dense = pitch < 4.0;
    let width = short(if is_dense { pitch } else { (pitch * 0.78).min(40.0) });
    let points =
        layers.iter().map(|(_, it)| format!("{},{}", middle(it.position), y(it.accumulated_db)));
    let spacing = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
    let spacing = spacing.into_iter().find(|step| layers.len() / step <= 14).unwrap_or(1);

    let badges =
        spread(ranked[..featured].iter().map(|(_, it)| (middle(it.position), y(it.own_db) - 12.0)));

    let column = |rank: usize, layer: &LayerError| {
        let (x, height) = (short(middle(layer.position) - width / 2.0), BOTTOM - y(layer.own_db));
        let mut heights = parts(layer.causes).map(|share| share * height);
        if is_dense {
            // Several colours in so thin a bar would blur, so it takes that of the main cause.
            let main = (0..heights.len()).max_by(|&a, &b| heights[a].total_cmp(&heights[b]));
            heights = std::array::from_fn(|part| if Some(part) == main { height } else { 0.0 });
        }
        let is_narrow = layer.widths.input.min(layer.widths.output) <= 8;
        // From one value in a million to all of them.
        let clipped = STRIP * (1.0 + layer.clipped.log10() / 6.0).max(0.1);
        html! {
            a href={ "#rank-" (rank) } {
                title {
                    (rank) ". " (layer.name) "\n" (layer.summary()) ", " (layer.widths.to_string())
                    "\nown " (decibels(layer.own_db)) " (" (causes_in_words(layer.causes)) ")"
                    "\naccumulated " (decibels(layer.accumulated_db)) "\nclipped " (percent(layer.clipped))
                }
                @for (part, (class, _)) in CAUSES.iter().enumerate().filter(|(part, _)| heights[*part] >= 0.1) {
                    rect class=(class) x=(x) width=(width) height=(short(heights[part]))
                        y=(short(BOTTOM - heights[..=part].iter().sum::<f64>())) {}
                }
                @if !is_narrow { rect.d x=(x) y=(BITS) width=(width) height=(STRIP) {} }
                @if layer.clipped > 0.0 {
                    rect.c x=(x) y=(short(CLIPPED + STRIP - clipped)) width=(width) height=(short(clipped)) {}
                }
                rect.column x=(short(middle(layer.position) - pitch / 2.0)) y=(TOP) width=(short(pitch))
                    height=(CLIPPED + STRIP - TOP) {}
            }
        }
    };
    html! {
        div.card.scrolls {
            (legend(&[&CAUSES[..], &[("line", "accumulated")]].concat()))
            svg viewBox="0 0 1170 362" role="img" aria-label="The error of each layer, in the order of running" {
                @for db in (worst..=best).step_by(10) {
                    line.rule x1=(LEFT) x2=(LEFT + WIDTH) y1=(y(db.into())) y2=(y(db.into())) {}
                    text x=(LEFT - 8.0) y=(y(db.into()) + 3.0) text-anchor="end" { (db) " dB" }
                }
                @for (top, label) in [(BITS, "16+ bits"), (CLIPPED, "clipped")] {
                    rect.wash x=(LEFT) y=(top) width=(WIDTH) height=(STRIP) {}
                    text x=(LEFT - 8.0) y=(top + 10.0) text-anchor="end" { (label) }
                }
                text x=(LEFT - 8.0) y=(CLIPPED + 30.0) text-anchor="end" { "order" }
                @for position in (0..layers.len()).step_by(spacing) {
                    text x=(middle(position)) y=(CLIPPED + 30.0) text-anchor="middle" { (position) }
                }
                @for &(rank, layer) in &layers { (column(rank, layer)) }
                polyline.line points=(points.collect::<Vec<_>>().join(" ")) {}
                @for (&(rank, layer), &(x, y)) in ranked.iter().zip(&badges) {
                    a.badge href={ "#rank-" (rank) } {
                        title { (layer.name) }
                        circle cx=(short(x)) cy=(short(y)) r="9" {}
                        text x=(short(x)) y=(short(y + 4.0)) { (rank) }
                    }
                }
            }
        }
    }
}

/// Moves each badge toward the middle of the plot until it covers none before it.
fn spread(wanted: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    const DIAMETER: f64 = 18.0;
    let mut placed: Vec<(f64, f64)> = Vec::new();
    for (mut x, y) in wanted {
        let step = 2f64.copysign(LEFT + WIDTH / 2.0 - x);
        while placed.iter().any(|other| (other.0 - x).hypot(other.1 - y) < DIAMETER) {
            x += step;
        }
        placed.push((x, y));
    }
    placed
}

fn layer_card(rank: usize, layer: &LayerError) -> Markup {
    html! {
        div.card {
            div.split {
                h3 { a href={ "#rank-" (rank) } { (rank) ". " (layer.summary()) } }
                b { (decibels(layer.own_db)) }
            }
            (name(&layer.name))
            small { (layer.widths.to_string()) " · " (causes_in_words(layer.causes)) }
            @if let Some(values) = &layer.histogram {
                (histogram(values))
                small {
                    "values from " (number(values.seen[0].into())) " to " (number(values.seen[1].into()))
                    " · " (percent(layer.clipped)) " clipped"
                }
            }
            @if let Some(hint) = &layer.hint { p { (hint) } }
        }
    }
}

fn histogram(Histogram { range, counts, .. }: &Histogram) -> Markup {
    const PITCH: usize = 5;
    let within = Histogram::MARGIN..Histogram::MARGIN + Histogram::BINS;
    let level = |count: u64| (count as f64).ln_1p();
    let tallest = level(counts.iter().copied().max().unwrap_or(0));
    html! {
        svg viewBox={ "0 0 " (counts.len() * PITCH) " 102" } role="img" aria-label="The values against the range" {
            rect.wash x=(within.start * PITCH) y="8" width=(within.len() * PITCH) height="76" {}
            @for (bin, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
                @let height = short(72.0 * level(count) / tallest);
                rect class=(if within.contains(&bin) { "a" } else { "c" }) x=(bin * PITCH)
                    y=(short(84.0 - height)) width=(PITCH - 1) height=(height) {}
            }
            line.rule x1="0" x2=(counts.len() * PITCH) y1="84.5" y2="84.5" {}
            @for (bin, value) in [within.start, within.end].into_iter().zip(range) {
                text x=(bin * PITCH) y="97" text-anchor="middle" { (number((*value).into())) }
            }
        }
    }
}

const COLUMNS: [(&str, bool); 10] = [
    ("Rank", true),
    ("Order", true),
    ("Layer and tensor", false),
    ("Ops and shape", false),
    ("Bits", false),
    ("Own", true),
    ("Cause", false),
    ("Accumulated", true),
    ("Clipped", true),
    ("Hint", false),
];

fn row(rank: usize, layer: &LayerError) -> Markup {
    let figure =
        |value: f64, text: String| html! { td.number data-value=(value as f32) { (text) } };
    let shape: Vec<_> = layer.shape.iter().map(usize::to_string).collect();
    html! {
        tr id={ "rank-" (rank) } {
            td.number { (rank) }
            td.number.muted { (layer.position) }
            td.name {
                (name(&layer.name))
                small { (name(&layer.tensor)) @if layer.rescaled { " · rescaled" } }
            }
            td { (layer.summary()) small { (shape.join("×")) } }
            td.whole { (layer.widths.to_string()) }
            (figure(layer.own_db, decibels(layer.own_db)))
            td data-value=(short(layer.causes.rounding)) {
                (shares(&parts(layer.causes), &causes_in_words(layer.causes)))
            }
            (figure(layer.accumulated_db, decibels(layer.accumulated_db)))
            (figure(layer.clipped, percent(layer.clipped)))
            td.muted { @if let Some(hint) = &layer.hint { (hint) } }
        }
    }
}
