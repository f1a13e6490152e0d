/*
 * The heat map of all hosts and ports. A small cluster gets a row for each host, with its rates.
 * A large one is split into bands of hosts, so that the cells stay large enough to see.
 */
#include <math.h>

#include "base/text.h"
#include "reports/document/escape.h"
#include "reports/figures/figures.h"
#include "reports/host_states.h"

enum { MOST_ROW_HOSTS = 24, MOST_ROW_RAILS = 12, NAME_WIDTH = 20, MOST_DRAWN_PORTS = 1 << 17 };
enum { GOOD, SUSPECT, SLOW, VERY_SLOW, FAULTY, DEAD, UNTESTED, ABSENT };

static const struct rm_legend_entry classes[] = {
    [GOOD] = { "good", { RM_SHADE + 2 } },     [SUSPECT] = { "in doubt", { RM_LOSS } },
    [SLOW] = { "slow", { RM_LOSS + 1 } },      [VERY_SLOW] = { "under half", { RM_LOSS + 2 } },
    [FAULTY] = { "faulty", { RM_PURPLE } },    [DEAD] = { "dead", { RM_INK } },
    [UNTESTED] = { "untested", { RM_MUTED } }, [ABSENT] = { "absent", { RM_PANEL } },
};

const struct rm_legend_entry *rm_port_class(const struct rm_diagnosis *diagnosis, size_t port)
{
    static const int by_health[] = {
        [RM_HEALTH_ABSENT] = ABSENT,   [RM_HEALTH_UNTESTED] = UNTESTED, [RM_HEALTH_GOOD] = GOOD,
        [RM_HEALTH_SUSPECT] = SUSPECT, [RM_HEALTH_SLOW] = SLOW,         [RM_HEALTH_FAULTY] = FAULTY,
        [RM_HEALTH_DEAD] = DEAD,
    };
    int class = by_health[diagnosis->ports[port].health];

    return &classes[class == SLOW && diagnosis->ports[port].share < 0.5 ? VERY_SLOW : class];
}

static const struct rm_legend_entry *class_at(const struct rm_diagnosis *diagnosis, size_t host,
                                              size_t rail)
{
    return rm_port_class(diagnosis, host * diagnosis->rail_count + rail);
}

static void add_entries(struct rm_chart *chart, const struct rm_legend_entry *entries,
                        const size_t *counts, size_t count, const char *noun)
{
    for (size_t i = 0; i < count; i++)
        if (counts[i] > 0)
            rm_chart_legend(chart,
                            rm_names_keepf(&chart->texts, "%s %s%s %s",
                                           rm_show_count((int64_t)counts[i]).text, noun,
                                           rm_plural(counts[i]), entries[i].name),
                            entries[i].look);
}

static void add_legend(struct rm_chart *chart, const struct rm_diagnosis *diagnosis,
                       const struct rm_host_result *hosts)
{
    size_t states[RM_HOST_STATE_COUNT] = { 0 }, counts[RM_COUNT(classes)] = { 0 };

    for (size_t i = 0; i < diagnosis->host_count; i++)
        states[hosts[i].state]++;
    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++)
        counts[rm_port_class(diagnosis, i) - classes]++;
    add_entries(chart, rm_host_classes, states, RM_HOST_STATE_COUNT, "host");
    add_entries(chart, classes, counts, RM_COUNT(classes), "port");
}

static void make_room_on_the_left(struct rm_chart *chart, const char *name)
{
    chart->left = RM_MAX(chart->left, 18 + (int)(RM_CHARACTER_WIDTH * rm_text_width(name)));
}

static void draw_cell(struct rm_chart *chart, const struct rm_diagnosis *diagnosis, size_t host,
                      size_t rail, struct rm_scale scale)
{
    const struct rm_legend_entry *class = class_at(diagnosis, host, rail);
    double rate = diagnosis->ports[host * diagnosis->rail_count + rail].bytes_per_s;
    enum rm_colour colour = class->look.colour;
    double x = (double)rail, y = (double)host;

    rm_chart_box(chart, x - 0.48, x + 0.48, y - 0.45, y + 0.45, colour);
    if (class != &classes[ABSENT])
        rm_chart_label(chart, x, y, RM_ANCHOR_MIDDLE,
                       colour == RM_INK || colour == RM_MUTED ? RM_PAPER : RM_INK,
                       class == &classes[DEAD] ? class->name
                       : isfinite(rate)        ? rm_scale_show(scale, rate).text
                                               : "–");
}

/* Fills the row to the left of its first port. */
static void draw_state(struct rm_chart *chart, const struct rm_legend_entry *state, double y)
{
    rm_chart_box(chart, chart->x.low, -0.6, y - 0.45, y + 0.45, state->look.colour);
    rm_chart_label(chart, (chart->x.low - 0.6) / 2, y, RM_ANCHOR_MIDDLE,
                   state == &rm_host_classes[RM_HOST_GOOD] ? RM_INK : RM_PAPER, state->name);
}

static void draw_rows(struct rm_chart *chart, const struct rm_diagnosis *diagnosis,
                      const struct rm_host_result *hosts, struct rm_scale scale)
{
    enum { ROW_HEIGHT = 24 };
    int lines = diagnosis->rail_count > 5 ? 2 : 1;
    double state_width = fmax(diagnosis->rail_count, 4) / 5;

    chart->top = 22;
    chart->height = chart->top + chart->bottom + ROW_HEIGHT * ((int)diagnosis->host_count + lines);
    chart->x.low = -0.5 - state_width;
    chart->x.high = fmax(diagnosis->rail_count, 4) - 0.5;
    chart->y.low = diagnosis->host_count - 0.5;
    chart->y.high = -0.5 - lines;
    chart->y.label = rm_names_keepf(&chart->texts, "Each port's rate (%s)", scale.unit);
    for (size_t rail = 0; rail < diagnosis->rail_count; rail++)
        rm_chart_label(chart, (double)rail, -0.95 - 0.7 * (double)(rail % lines), RM_ANCHOR_MIDDLE,
                       RM_MUTED, rm_chart_shorten(chart, diagnosis->rails[rail], 12));
    for (size_t host = 0; host < diagnosis->host_count; host++) {
        const char *name = rm_chart_shorten(chart, diagnosis->hosts[host], NAME_WIDTH);

        make_room_on_the_left(chart, name);
        rm_chart_tick(chart, &chart->y, (double)host, name);
        draw_state(chart, &rm_host_classes[hosts[host].state], (double)host);
        for (size_t rail = 0; rail < diagnosis->rail_count; rail++)
            draw_cell(chart, diagnosis, host, rail, scale);
    }
}

/* In the bands' coordinates, x counts hosts and y counts pixels from the top. */
struct bands {
    struct rm_chart *chart;
    const struct rm_diagnosis *diagnosis;
    const struct rm_host_result *hosts;
    size_t width; /* in hosts */
    int cell_height;
};

enum { BAND_HEAD = 22, STATE_HEIGHT = 16, BAND_GAP = 4 };

/* Rail -1 is the row of the hosts' states. */
static enum rm_colour colour_at(const struct bands *bands, size_t host, int rail)
{
    return rail < 0 ? rm_host_classes[bands->hosts[host].state].look.colour
                    : class_at(bands->diagnosis, host, (size_t)rail)->look.colour;
}

/* Neighbours of one class share a box, which keeps a healthy cluster's picture small. */
static void draw_rail(const struct bands *bands, size_t first, size_t count, int rail, double y)
{
    int height = rail < 0 ? STATE_HEIGHT - 4 : bands->cell_height - 1;

    for (size_t start = 0, end; start < count; start = end) {
        enum rm_colour colour = colour_at(bands, first + start, rail);

        for (end = start + 1; end < count && colour_at(bands, first + end, rail) == colour;)
            end++;
        rm_chart_box(bands->chart, (double)start, (double)end, y, y + height, colour);
    }
}

static void draw_band(const struct bands *bands, size_t first, double top)
{
    const struct rm_diagnosis *diagnosis = bands->diagnosis;
    struct rm_chart *chart = bands->chart;
    size_t count = RM_MIN(bands->width, diagnosis->host_count - first),
           rails = diagnosis->rail_count;
    size_t step = bands->width / (rm_text_width(diagnosis->hosts[first]) > 12 ? 2 : 4);
    double cells = top + BAND_HEAD;
    double bottom = cells + STATE_HEIGHT + (double)rails * bands->cell_height;

    draw_rail(bands, first, count, -1, cells);
    make_room_on_the_left(chart, "host");
    rm_chart_tick(chart, &chart->y, cells + STATE_HEIGHT / 2.0 - 2, "host");
    for (size_t rail = 0; rail < rails; rail++) {
        double y = cells + STATE_HEIGHT + (double)rail * bands->cell_height;
        const char *name = rm_chart_shorten(chart, diagnosis->rails[rail], 12);

        draw_rail(bands, first, count, (int)rail, y);
        if (bands->cell_height >= RM_PICTURE_FONT || rail == 0 || rail == rails - 1) {
            make_room_on_the_left(chart, name);
            rm_chart_tick(chart, &chart->y, y + bands->cell_height / 2.0, name);
        }
    }
    for (size_t host = 0; host < count; host++) {
        if (host > 0)
            rm_chart_rule(chart, (double)host, cells, (double)host, bottom, RM_PAPER);
        if (host % step != 0)
            continue;
        rm_chart_rule(chart, (double)host, cells - 14, (double)host, bottom - 1, RM_MUTED);
        rm_chart_label(chart, (double)host + bands->width / 128.0, cells - 9, RM_ANCHOR_START,
                       RM_INK, rm_chart_shorten(chart, diagnosis->hosts[first + host], 26));
    }
}

static void draw_bands(struct rm_chart *chart, const struct rm_diagnosis *diagnosis,
                       const struct rm_host_result *hosts)
{
    bool large = diagnosis->host_count > 128;
    struct bands bands = { chart, diagnosis, hosts, diagnosis->host_count > 64 ? 64 : 32,
                           large ? 7 : 14 };
    size_t count = (diagnosis->host_count + bands.width - 1) / bands.width;
    int band_height =
        BAND_HEAD + STATE_HEIGHT + bands.cell_height * (int)diagnosis->rail_count + BAND_GAP;

    chart->top = 2;
    chart->y.low = (double)count * band_height;
    chart->height = chart->top + chart->bottom + (int)chart->y.low;
    chart->x.high = (double)bands.width;
    for (size_t band = 0; band < count; band++)
        draw_band(&bands, band * bands.width, (double)band * band_height);
}

static struct rm_sheet data_of(const struct rm_figure *figure, const struct rm_diagnosis *diagnosis,
                               const struct rm_host_result *hosts)
{
    struct rm_sheet data =
        rm_sheet_make("host|nic|health|gbps|share_of_usual|tests|origin|host_state");

    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++) {
        const struct rm_port_health *port = &diagnosis->ports[i];

        if (port->health == RM_HEALTH_ABSENT)
            continue;
        rm_sheet_add(&data, diagnosis->hosts[i / diagnosis->rail_count], port->nic,
                     rm_health_names[port->health]);
        rm_sheet_numbers(&data, port->bytes_per_s * 8e-9, round(port->share * 1000) / 1000,
                         port->tests);
        rm_sheet_add(&data, figure->origin_name,
                     rm_host_classes[hosts[i / diagnosis->rail_count].state].name);
    }
    return data;
}

static void add_table(struct rm_document *doc, const struct rm_diagnosis *diagnosis,
                      const struct rm_host_result *hosts, struct rm_scale scale)
{
    struct rm_sheet table = rm_sheet_make("Host|State");

    for (size_t rail = 0; rail < diagnosis->rail_count; rail++)
        rm_sheet_column(&table, diagnosis->rails[rail]);
    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++) {
        const struct rm_port_health *port = &diagnosis->ports[i];
        struct rm_shown rate = rm_scale_show(scale, port->bytes_per_s);

        if (i % diagnosis->rail_count == 0)
            rm_sheet_add(&table, diagnosis->hosts[i / diagnosis->rail_count],
                         rm_host_classes[hosts[i / diagnosis->rail_count].state].name);
        if (port->health == RM_HEALTH_GOOD || port->health == RM_HEALTH_ABSENT)
            rm_sheet_add(&table, rate.text);
        else
            rm_sheet_add(&table, rm_join(doc, " ", rate.text, rm_health_names[port->health]));
    }
    rm_doc_folded_table(doc, rm_say(doc, "Table: every port's rate (%s)", scale.unit), table);
}

static double fastest(const struct rm_diagnosis *diagnosis)
{
    double rate = 0;

    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++)
        rate = fmax(rate, diagnosis->ports[i].bytes_per_s);
    return rate;
}

void rm_add_heat_map(struct rm_document *doc, const struct rm_figure *figure,
                     const struct rm_diagnosis *diagnosis, const struct rm_host_result *hosts)
{
    struct rm_scale scale = rm_scale_for(RM_NETWORK_RATE, fastest(diagnosis));
    struct rm_chart chart;
    struct rm_sheet data;

    if (diagnosis->port_count == 0)
        return;
    data = data_of(figure, diagnosis, hosts);
    if (diagnosis->host_count * diagnosis->rail_count > MOST_DRAWN_PORTS) {
        rm_doc_figure(doc, figure->name, "There are too many ports to draw.", NULL,
                      rm_sheet_csv(&data));
        rm_sheet_clear(&data);
        return;
    }
    chart = rm_chart_make(figure->name, figure->title, figure->origin);
    chart.bare = chart.x.own_ticks = true;
    chart.y.grid = false;
    chart.right = 10;
    chart.bottom = 4;
    add_legend(&chart, diagnosis, hosts);
    if (diagnosis->host_count <= MOST_ROW_HOSTS && diagnosis->rail_count <= MOST_ROW_RAILS)
        draw_rows(&chart, diagnosis, hosts, scale);
    else
        draw_bands(&chart, diagnosis, hosts);
    rm_doc_chart(doc, &chart, &data);
    add_table(doc, diagnosis, hosts, scale);
}
