#include "protocol/formats/report/inspection.h"

#include <math.h>

extern const Format png_format;

static const char STYLE[] =
    "@page{margin:14mm}"
    "*{box-sizing:border-box;-webkit-print-color-adjust:exact;print-color-adjust:exact}"
    "body{font:14px/1.4 system-ui,sans-serif;color:#1d2129;background:#fff;max-width:900px;margin:24px auto;padding:0 "
    "16px}"
    "h1{font-size:22px;margin:0 0 4px}h2{font-size:15px;margin:18px 0 6px;break-after:avoid}p{margin:4px 0}"
    "header{display:flex;gap:20px;align-items:center;justify-content:space-between;overflow-wrap:anywhere}"
    ".verdict{font-size:28px;font-weight:700;padding:8px 24px;border:3px solid;border-radius:6px;flex:none}"
    ".pass{color:#17692f}.fail{color:#b3200f}"
    ".tables{display:grid;grid-template-columns:repeat(auto-fit,minmax(200px,1fr));gap:0 24px;align-items:start}"
    "table{border-collapse:collapse;width:100%}th,td{padding:2px 0;border-bottom:1px solid #dde}"
    "th{font-weight:400;text-align:left}td{text-align:right;font-variant-numeric:tabular-nums;white-space:nowrap}"
    "i{display:inline-block;width:.85em;height:.85em;margin-right:.4em;vertical-align:-.08em;border:1px solid #0003}"
    ".views{display:grid;grid-template-columns:repeat(3,1fr);gap:8px}figure{margin:0}img{width:100%;display:block}"
    "figcaption{text-align:center}figcaption,footer{color:#555c68;font-size:12px}footer{margin-top:14px}"
    "section{break-inside:avoid}svg{width:100%;font-size:13px}.key span{margin-right:1.2em;white-space:nowrap}"
    "@media print{body{margin:0;padding:0;zoom:.75}}";

typedef struct {
    Writer *out;
    const json_t *figures, *deviation;
    int decimals; /* of a length */
} Page;

static double number_in(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void write_escaped(Writer *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++)
        if (strchr("<>&\"'", *at))
            writer_printf(out, "&#%d;", *at);
        else
            WRITER_PUT(out, uint8_t, *at < ' ' ? ' ' : *at);
}

static void write_name(const Page *page, const char *name, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(page->figures, name));
    write_escaped(page->out, text ? text : otherwise);
}

static void write_length(const Page *page, const char *sign, double length)
{
    writer_printf(page->out, "%s%.*f", length < 0 ? "−" : sign, page->decimals, fabs(length));
    if (json_object_get(page->figures, "units"))
        writer_text(page->out, "&nbsp;");
    write_name(page, "units", "");
}

/* Rounded down, so that a part that falls short never seems to reach the mark. */
static double percent(double share)
{
    return floor(share * 1e4 + 1e-6) / 100;
}

static double share_of_answered(const Page *page, const char *name)
{
    return number_in(page->figures, name) / (1 - number_in(page->figures, "unanswered"));
}

static void write_head(const Page *page)
{
    Writer *out = page->out;
    bool passed = json_is_true(json_object_get(page->figures, "passed"));
    writer_text(out, "<!doctype html>\n<html lang=en><meta charset=utf-8>"
                     "<meta http-equiv=Content-Security-Policy content=\"default-src 'none';img-src data:;style-src "
                     "'unsafe-inline'\">"
                     "<meta name=viewport content='width=device-width'><title>Inspection of ");
    write_name(page, "part", "a part");
    writer_printf(out, "</title>\n<style>%s</style>\n<header><div><h1>Inspection report</h1><p>Part: <b>", STYLE);
    write_name(page, "part", "unnamed");
    writer_text(out, "</b><br>Scan: <b>");
    write_name(page, "scan", "unnamed");
    writer_printf(out, "</b></p></div><div class='verdict %s'>%s</div></header>\n", passed ? "pass" : "fail",
                  passed ? "PASS" : "FAIL");
    writer_printf(out, "<p><b>%.2f%%</b> of the measured points are within ",
                  percent(share_of_answered(page, "within")));
    write_length(page, "±", number_in(page->figures, "tolerance"));
    writer_printf(out,
                  " of the design; %g%% are required. The scan shows %.0f%% of the part's surface, and the verdict "
                  "says nothing of the rest.</p>\n",
                  100 * number_in(page->figures, "min_within"), 100 * number_in(page->figures, "coverage"));
    const json_t *warnings = json_object_get(page->figures, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        writer_text(out, "<p><b>Note:</b> ");
        write_escaped(out, json_string_value(json_array_get(warnings, i)));
        writer_text(out, "</p>\n");
    }
}

static const struct {
    const char *name, *label;
    int color;
} classes[] = {{"within", "Within tolerance", COLOR_WITHIN},
               {"above", "Too much material", COLOR_ABOVE},
               {"below", "Too little material", COLOR_BELOW}};

static void write_length_row(const Page *page, const char *label, const char *sign, double length)
{
    writer_printf(page->out, "<tr><th>%s<td>", label);
    write_length(page, sign, length);
}

static void write_tables(const Page *page)
{
    Writer *out = page->out;
    double measured = number_in(page->deviation, "count");
    writer_printf(out, "<section class=tables><div><h2>Points</h2><table><tr><th>Measured<td>%.0f", measured);
    for (int i = 0; i < COUNT_OF(classes); i++)
        writer_printf(out, "<tr><th><i style='background:#%06x'></i>%s<td>%.0f", classes[i].color, classes[i].label,
                      measured * share_of_answered(page, classes[i].name));
    writer_printf(out, "<tr><th>Left out as surroundings<td>%.0f</table></div>\n<div><h2>Deviation</h2><table>",
                  number_in(page->deviation, "missing"));
    write_length_row(page, "Highest", "+", number_in(page->deviation, "max"));
    write_length_row(page, "Lowest", "+", number_in(page->deviation, "min"));
    write_length_row(page, "Mean", "+", number_in(page->deviation, "mean"));
    write_length_row(page, "Standard deviation", "", number_in(page->deviation, "std"));
    write_length_row(page, "Root mean square", "", number_in(page->deviation, "rms"));
    writer_text(out, "</table></div>\n<div><h2>Method</h2><table>");
    write_length_row(page, "Tolerance", "±", number_in(page->figures, "tolerance"));
    write_length_row(page, "Search distance", "", number_in(page->figures, "max_distance"));
    writer_printf(out,
                  "<tr><th>Alignment<td>%s<tr><th>Motions left free<td>%.0f<tr><th>Faces in the design<td>%.0f"
                  "</table></div></section>\n",
                  json_is_true(json_object_get(page->figures, "aligned")) ? "best fit" : "as scanned",
                  number_in(page->figures, "unconstrained"), number_in(page->figures, "faces"));
}

/* ---- The histogram, whose bins are equal and centred on zero ---- */

enum { CHART_WIDTH = 860, CHART_TOP = 18, CHART_BOTTOM = 130, TAIL_WIDTH = 80 };

static void write_bar(Writer *out, double left, double width, double count, double most, int color)
{
    double height = count > 0 ? fmax((CHART_BOTTOM - CHART_TOP) * count / most, 1.5) : 0;
    writer_printf(out,
                  "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='#%06x'><title>%.0f points</title></rect>",
                  left + 0.5, CHART_BOTTOM - height, width - 1, height, color, count);
}

static void write_label(Writer *out, double x, int y)
{
    writer_printf(out, "<text x='%.1f' y='%d' text-anchor='middle'>", x, y);
}

static void write_histogram(const Page *page)
{
    Writer *out = page->out;
    const json_t *histogram = json_object_get(page->deviation, "histogram"),
                 *counts = json_object_get(histogram, "counts");
    size_t bins = json_array_size(counts);
    double tolerance = number_in(page->figures, "tolerance"), measured = number_in(page->deviation, "count"), most = 1;
    double reach = json_number_value(json_array_get(json_object_get(histogram, "edges"), bins));
    double span = CHART_WIDTH - 2 * TAIL_WIDTH, width = span / (double)bins;
    double beyond[2] = {measured * share_of_answered(page, "below"), measured * share_of_answered(page, "above")};
    for (size_t i = 0; i < bins; i++) {
        double count = json_number_value(json_array_get(counts, i)),
               middle = reach * ((2 * (double)i + 1) / (double)bins - 1);
        beyond[middle > 0] -= fabs(middle) > tolerance ? count : 0;
        most = fmax(most, count);
    }
    most = fmax(most, fmax(beyond[0], beyond[1]));
    writer_printf(out, "<section><h2>Points by deviation</h2><svg viewBox='0 0 %d %d' role=img aria-label=Histogram>",
                  CHART_WIDTH, CHART_BOTTOM + 24);
    for (size_t i = 0; i < bins; i++) {
        double middle = reach * ((2 * (double)i + 1) / (double)bins - 1);
        write_bar(out, TAIL_WIDTH + (double)i * width, width, json_number_value(json_array_get(counts, i)), most,
                  classes[fabs(middle) < tolerance ? 0
                          : middle > 0             ? 1
                                                   : 2]
                      .color);
    }
    for (int side = 0; side < 2; side++) {
        double x = side ? CHART_WIDTH - TAIL_WIDTH / 3.0 : TAIL_WIDTH / 3.0,
               limit = (CHART_WIDTH + (2 * side - 1) * span * tolerance / reach) / 2;
        write_bar(out, x - width / 2, width, fmax(round(beyond[side]), 0), most, side ? COLOR_ABOVE : COLOR_BELOW);
        write_label(out, x, CHART_BOTTOM + 18);
        writer_printf(out, "%s</text><path d='M%.1f %dV%d' stroke='#333' stroke-dasharray='4 3'/>",
                      side ? "higher" : "lower", limit, CHART_TOP, CHART_BOTTOM);
        write_label(out, limit, CHART_TOP - 5);
        writer_text(out, "limit</text>");
    }
    for (int tick = -3; tick <= 3; tick++) {
        write_label(out, CHART_WIDTH / 2.0 + tick * span / 6, CHART_BOTTOM + 18);
        writer_printf(out, "%s%g</text>", tick < 0 ? "−" : tick > 0 ? "+" : "", fabs(reach * tick / 3));
    }
    writer_printf(out, "<path d='M0 %dH%d' stroke='#333'/></svg></section>\n", CHART_BOTTOM, CHART_WIDTH);
}

/* ---- The pictures ---- */

static void write_base64(Writer *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        uint32_t three = 0;
        for (size_t k = 0; k < 3; k++)
            three = three << 8 | (i + k < size ? bytes[i + k] : 0);
        for (size_t k = 0; k < 4; k++)
            WRITER_PUT(out, char, i + k <= size ? digits[three >> (18 - 6 * k) & 63] : '=');
    }
}

static Status write_picture(const Writing *writing, const Array *views, int view)
{
    Array layout = ARRAY_OF(DTYPE_U8, views->shape[1], views->shape[2], 3);
    Writing png = {.arena = writing->arena, .warnings = writing->warnings};
    Object *image;
    uint8_t *pixels;
    TRY(object_new_in(writing->arena, KIND_GRID, &image));
    grid_set_shape(&image->grid, 2, layout.shape);
    TRY(object_add(image, "values", layout, &pixels));
    memcpy(pixels, (const uint8_t *)array_data(views) + (size_t)view * array_bytes(&layout), array_bytes(&layout));
    TRY(writer_new(writing->arena, &png.out));
    TRY(png_format.write(&png, image));
    TRY(png.out->status);
    write_base64(writing->out, png.out->data, png.out->size);
    return STATUS_OK;
}

static Status write_views(const Writing *writing, const Array *views)
{
    static const char *const sides[INSPECTION_VIEW_COUNT] = {"Top, from +z",    "Front, from −y", "Left, from −x",
                                                             "Bottom, from −z", "Back, from +y",  "Right, from +x"};
    Writer *out = writing->out;
    writer_text(out, "<section><h2>The part from six sides</h2><p class=key>");
    for (int i = 0; i < COUNT_OF(classes); i++)
        writer_printf(out, "<span><i style='background:#%06x'></i>%s</span> ", classes[i].color, classes[i].label);
    writer_printf(out, "<span><i style='background:#%06x'></i>Not scanned</span></p><div class=views>\n", COLOR_UNSEEN);
    for (int view = 0; view < INSPECTION_VIEW_COUNT; view++) {
        writer_printf(out, "<figure><img alt='%s' src='data:image/png;base64,", sides[view]);
        TRY(write_picture(writing, views, view));
        writer_printf(out, "'><figcaption>%s</figcaption></figure>\n", sides[view]);
    }
    writer_text(out, "</div></section>\n");
    return STATUS_OK;
}

static Status write_report(Writing *writing, const Object *object)
{
    const json_t *figures = object_meta(object, "inspection");
    const Array *views = object_find(object, INSPECTION_VIEWS);
    if (!figures || !views || views->dtype != DTYPE_U8 || views->rank != 4 ||
        views->shape[0] != INSPECTION_VIEW_COUNT || views->shape[3] != 3 || array_count(views) == 0)
        return INVALID("html is the report of `inspect`; ask that method for it");
    Page page = {writing->out, figures, json_object_get(figures, "deviation"),
                 (int)fmin(fmax(ceil(2 - log10(number_in(figures, "tolerance"))), 0), 12)};
    write_head(&page);
    write_tables(&page);
    write_histogram(&page);
    TRY(write_views(writing, views));
    writer_text(writing->out, "<footer>Each point is measured to the nearest surface of the design that faces the same "
                              "way. Made with geomd.</footer></html>\n");
    return STATUS_OK;
}

const Format inspection_format = {
    .names = NAMES("html"),
    .extensions = NAMES("html"),
    .media_type = "text/html; charset=utf-8",
    .writes = CLOUDS | MESHES,
    .write = write_report,
};
