/* Each box spans the rows of everything below it, so every link is one horizontal line. */
#include "reports/figures/host_drawing.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "reports/document/escape.h"
#include "reports/document/picture.h"
#include "reports/figures/host_tree.h"

enum { ROW = 27, TRUNK_X = 14, NUMA_X = 34, NUMA_WIDTH = 82, DEVICE_X = 290, DEVICE_WIDTH = 106 };

enum { NAME_WIDTH = 13, NOTE_WIDTH = 24 }; /* in characters */

struct drawing {
    const struct rm_host *host;
    const struct rm_placement *placement;
    struct rm_host_tree tree;
    hwloc_bitmap_t *users; /* by node: the ranks whose route takes the link to its parent */
    struct rm_buffer links, boxes, routes, labels;
};

struct box {
    double left, right, top, bottom;
};

static struct box box_of(const struct drawing *drawing, int index)
{
    const struct rm_node *node = &drawing->tree.nodes[index];
    double pitch = (double)(DEVICE_X - NUMA_X - NUMA_WIDTH) / (2 * drawing->tree.bridge_levels + 1);
    double width = drawing->tree.bridge_levels == 2 ? 52 : pitch;
    double gap = (DEVICE_X - NUMA_X - NUMA_WIDTH - width * drawing->tree.bridge_levels) /
                 (drawing->tree.bridge_levels + 1);
    struct box box = { DEVICE_X, DEVICE_X + DEVICE_WIDTH, node->first_row * ROW + 3,
                       (node->first_row + node->rows) * ROW - 3 };

    if (node->kind == RM_NODE_ROOT) {
        box.left = box.right = TRUNK_X;
    } else if (node->kind == RM_NODE_NUMA) {
        box.left = NUMA_X;
        box.right = NUMA_X + NUMA_WIDTH;
    } else if (node->kind == RM_NODE_BRIDGE) {
        box.right = NUMA_X + NUMA_WIDTH + (node->depth - 1) * (gap + width);
        box.left = box.right - width;
    }
    return box;
}

/* The height of the link to a node's parent. A NUMA node's link runs below its label. */
static double link_y(const struct drawing *drawing, int index)
{
    struct box box = box_of(drawing, index);

    return drawing->tree.nodes[index].kind == RM_NODE_NUMA ? box.bottom - 6
                                                           : (box.top + box.bottom) / 2;
}

/* Where routes run up and down inside a node. */
static double lane_x(const struct drawing *drawing, int index)
{
    struct box box = box_of(drawing, index);

    return box.right - fmin(6, (box.right - box.left) / 2);
}

static void draw_route(struct drawing *drawing, int rank, int from, int to)
{
    const struct rm_node *nodes = drawing->tree.nodes;
    bool from_gpu = nodes[from].kind == RM_NODE_GPU;
    int ends[2] = { from, to };
    struct rm_buffer halves[2] = { { 0 }, { 0 } };
    double y[2] = { from_gpu ? link_y(drawing, from) : box_of(drawing, from).top + 14,
                    link_y(drawing, to) };

    rm_buffer_printf(&halves[0], "M%.1f,%.1f", from_gpu ? DEVICE_X : lane_x(drawing, from), y[0]);
    rm_buffer_printf(&halves[1], "M%d,%.1f", DEVICE_X, y[1]);
    while (ends[0] != ends[1]) {
        int side = nodes[ends[1]].depth > nodes[ends[0]].depth, node = ends[side];

        hwloc_bitmap_set(drawing->users[node], rank);
        y[side] = link_y(drawing, node);
        ends[side] = nodes[node].parent;
        rm_buffer_printf(&halves[side], "V%.1fH%.1f", y[side], lane_x(drawing, ends[side]));
    }
    rm_buffer_printf(&drawing->routes, "<path class=\"route\" data-rank=\"%d\" d=\"%sV%.1f%s\"/>\n",
                     rank, halves[0].text, y[1], halves[1].text);
    rm_buffer_clear(&halves[0]);
    rm_buffer_clear(&halves[1]);
}

static void draw_routes(struct drawing *drawing)
{
    for (size_t i = 0; drawing->placement && i < drawing->placement->rank_count; i++) {
        const struct rm_rank *rank = &drawing->placement->ranks[i];
        int from = rank->gpu >= 0 ? rm_host_tree_find(&drawing->tree, RM_NODE_GPU, rank->gpu)
                                  : rm_host_tree_find(&drawing->tree, RM_NODE_NUMA, rank->numa);

        if (rank->gpu >= 0)
            hwloc_bitmap_set(drawing->users[from], i);
        for (size_t n = 0; n < rank->nic_count; n++) {
            int to = rm_host_tree_find(&drawing->tree, RM_NODE_NIC, (int)rank->nics[n]);

            draw_route(drawing, (int)i, from >= 0 ? from : to, to);
            hwloc_bitmap_set(drawing->users[to], i);
        }
    }
}

/* If the PCI tree is hidden, a bridge's link is never marked as shared. */
static bool is_shared(const struct drawing *drawing, int index)
{
    enum rm_node_kind kind = drawing->tree.nodes[index].kind;

    return hwloc_bitmap_weight(drawing->users[index]) > 1 &&
           (kind != RM_NODE_BRIDGE || !drawing->host->paths_hidden);
}

static void draw_link(struct drawing *drawing, int index)
{
    double from = box_of(drawing, drawing->tree.nodes[index].parent).right;
    double to = box_of(drawing, index).left, y = link_y(drawing, index);
    char count[16];

    if (!is_shared(drawing, index)) {
        rm_buffer_printf(&drawing->links, "M%.1f,%.1fH%.1f", from, y, to);
        return;
    }
    rm_buffer_printf(&drawing->boxes,
                     "<path class=\"shared\" d=\"M%.1f,%.1fH%.1f\" stroke=\"#%06x\" "
                     "stroke-width=\"8\"/>\n",
                     from, y, to, rm_colour_rgb(RM_ORANGE));
    snprintf(count, sizeof(count), "×%d", hwloc_bitmap_weight(drawing->users[index]));
    rm_svg_text(&drawing->labels, (from + to) / 2, y - 7, RM_ANCHOR_MIDDLE, RM_INK,
                "font-size=\"10\"", count);
}

static void put_label(struct drawing *drawing, double x, double y, enum rm_colour colour,
                      size_t width, const char *text)
{
    char *shown = rm_text_shorten(text, width);

    rm_svg_text(&drawing->labels, x, y, RM_ANCHOR_START, colour,
                colour == RM_MUTED ? "font-size=\"11\"" : "font-size=\"12\"", shown);
    free(shown);
}

static void add_list(struct rm_buffer *text, const char *one, hwloc_const_bitmap_t set)
{
    char *list = NULL;

    if (!set || hwloc_bitmap_iszero(set) || hwloc_bitmap_list_asprintf(&list, set) < 0)
        return;
    rm_buffer_printf(text, "%s%s%s %s", text->length ? ", " : "", one,
                     rm_plural(hwloc_bitmap_weight(set)), list);
    free(list);
}

static void label_numa(struct drawing *drawing, int id, struct box box)
{
    const struct rm_numa *numa = rm_host_numa(drawing->host, id);
    struct rm_buffer text = { 0 };

    rm_buffer_printf(&text, id < 0 ? "NUMA ?" : "NUMA %d", id);
    put_label(drawing, box.left + 6, box.top + 16, RM_INK, 10, text.text);
    rm_buffer_clear(&text);
    if (numa && numa->cpus && !hwloc_bitmap_iszero(numa->cpus)) {
        rm_buffer_printf(&text, "%d CPUs", hwloc_bitmap_weight(numa->cpus));
        put_label(drawing, box.left + 6, box.top + 31, RM_MUTED, 10, text.text);
    }
    rm_buffer_clear(&text);
}

/* Lists the CPUs if they fit in the margin, and otherwise gives their number. */
static void add_cpus(struct rm_buffer *note, hwloc_const_bitmap_t cpus)
{
    struct rm_buffer listed = { 0 };

    add_list(&listed, "CPU", cpus);
    if (note->length + listed.length + 2 > NOTE_WIDTH)
        rm_buffer_printf(note, ", %d CPUs", hwloc_bitmap_weight(cpus));
    else if (listed.text)
        rm_buffer_join(note, ", ", listed.text);
    rm_buffer_clear(&listed);
}

static void label_device(struct drawing *drawing, int index, struct box box)
{
    const struct rm_node *node = &drawing->tree.nodes[index];
    hwloc_const_bitmap_t users = drawing->users[index];
    struct rm_buffer name = { 0 }, note = { 0 };

    add_list(&note, "rank", users);
    if (node->kind == RM_NODE_GPU) {
        rm_buffer_printf(&name, "GPU %d", node->item);
        if (hwloc_bitmap_weight(users) == 1)
            add_cpus(&note, drawing->placement->ranks[hwloc_bitmap_first(users)].cpus);
    } else {
        const struct rm_nic *nic = &drawing->host->nics[node->item];

        rm_buffer_add(&name, rm_host_nic_label(drawing->host, node->item));
        if (nic->state == RM_PORT_DOWN)
            rm_buffer_join(&note, ", ", "port is down");
        else if (nic->role != RM_ROLE_FABRIC)
            rm_buffer_join(&note, ", ", "not a rail");
        if (nic->gbps > 0 && !nic->software)
            rm_buffer_printf(&note, "%s%g Gb/s", note.length ? ", " : "", nic->gbps);
    }
    put_label(drawing, box.left + 7, box.bottom - 6, RM_INK, NAME_WIDTH, rm_buffer_text(&name));
    put_label(drawing, box.right + 7, box.bottom - 6, RM_MUTED, NOTE_WIDTH, rm_buffer_text(&note));
    rm_buffer_clear(&name);
    rm_buffer_clear(&note);
}

static void draw_node(struct drawing *drawing, int index)
{
    const struct rm_node *node = &drawing->tree.nodes[index];
    bool is_rail = node->kind == RM_NODE_NIC && rm_nic_is_usable(&drawing->host->nics[node->item]);
    struct box box = box_of(drawing, index);

    rm_buffer_printf(&drawing->boxes,
                     "<rect x=\"%.1f\" y=\"%.0f\" width=\"%.1f\" height=\"%.0f\" rx=\"4\" "
                     "fill=\"#%06x\" stroke=\"#%06x\"/>\n",
                     box.left, box.top, box.right - box.left, box.bottom - box.top,
                     rm_colour_rgb(node->kind == RM_NODE_GPU ? RM_SHADE + 2
                                   : is_rail                 ? RM_SHADE
                                                             : RM_PANEL),
                     rm_colour_rgb(is_rail ? RM_SHADE + 3 : RM_GRID));
    if (node->kind == RM_NODE_NUMA)
        label_numa(drawing, node->item, box);
    else if (node->kind != RM_NODE_BRIDGE)
        label_device(drawing, index, box);
    else if (box.right - box.left >= 50)
        put_label(drawing, box.left + 5, box.top + 15, RM_MUTED, 6,
                  node->item < 0 || drawing->host->bridges[node->item].is_switch ? "switch"
                                                                                 : "root");
}

/* The link between NUMA nodes is one trunk down the left. */
static void draw_links(struct drawing *drawing)
{
    double top = NAN, bottom = NAN;

    for (int i = 1; i < (int)drawing->tree.count; i++) {
        if (drawing->tree.nodes[i].kind == RM_NODE_NUMA) {
            top = fmin(top, link_y(drawing, i));
            bottom = fmax(bottom, link_y(drawing, i));
        }
    }
    if (bottom > top)
        rm_buffer_printf(&drawing->links, "M%d,%.1fV%.1f", TRUNK_X, top, bottom);
    for (int i = 1; i < (int)drawing->tree.count; i++)
        if (drawing->tree.nodes[i].kind != RM_NODE_NUMA || bottom > top)
            draw_link(drawing, i);
}

static char *assemble(const struct drawing *drawing)
{
    bool hidden = drawing->host->paths_hidden, shared = false;
    enum rm_stroke stroke = hidden ? RM_STROKE_DASHED : RM_STROKE_SOLID;
    struct rm_legend_entry legend[3] = {
        { hidden                            ? "Link (the real tree is hidden)"
          : drawing->tree.bridge_levels > 2 ? "Link, through PCIe bridges"
                                            : "Link",
          { RM_MUTED, stroke } },
        { "A rank's route to its NIC", { RM_BLUE, stroke } },
        { "Shared by ranks", { RM_ORANGE } },
    };
    const char *source = drawing->host->source;
    char *origin = rm_format("Topology: %s", source ? source : "of unknown source"), *body, *svg;

    for (int i = 1; i < (int)drawing->tree.count; i++)
        shared = shared || is_shared(drawing, i);
    body =
        rm_format("<g fill=\"none\"%s><path d=\"%s\" stroke=\"#%06x\"/></g>\n%s"
                  "<g fill=\"none\" stroke=\"#%06x\" stroke-width=\"2.5\"%s>\n%s</g>\n%s\n",
                  hidden ? " stroke-dasharray=\"4,3\"" : "", rm_buffer_text(&drawing->links),
                  rm_colour_rgb(RM_MUTED), rm_buffer_text(&drawing->boxes), rm_colour_rgb(RM_BLUE),
                  hidden ? " stroke-dasharray=\"4,3\"" : " stroke-linecap=\"square\"",
                  rm_buffer_text(&drawing->routes), rm_buffer_text(&drawing->labels));
    svg = rm_picture_svg(&(struct rm_picture){
        .title = drawing->routes.length ? "The host, with each rank's route" : "The host",
        .origin = origin,
        .legend = legend,
        .legend_count = shared ? 3 : 1 + (drawing->routes.length > 0),
        .body = body,
        .body_height = drawing->tree.nodes[0].rows * ROW + 4 });
    free(origin);
    free(body);
    return svg;
}

char *rm_host_drawing(const struct rm_host *host, const struct rm_placement *placement)
{
    struct drawing drawing = { host, placement, rm_host_tree_make(host) };
    char *svg;

    drawing.users = rm_alloc(drawing.tree.count, sizeof(*drawing.users));
    for (size_t i = 0; i < drawing.tree.count; i++)
        drawing.users[i] = rm_allocated(hwloc_bitmap_alloc());
    draw_routes(&drawing);
    for (int i = 1; i < (int)drawing.tree.count; i++)
        draw_node(&drawing, i);
    draw_links(&drawing);
    svg = assemble(&drawing);

    for (size_t i = 0; i < drawing.tree.count; i++)
        hwloc_bitmap_free(drawing.users[i]);
    free(drawing.users);
    free(drawing.tree.nodes);
    rm_buffer_clear(&drawing.links);
    rm_buffer_clear(&drawing.boxes);
    rm_buffer_clear(&drawing.routes);
    rm_buffer_clear(&drawing.labels);
    return svg;
}
