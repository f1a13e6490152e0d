#include "base/option_json.h"
#include "probes/engine/options.h"
#include "probes/engine/simulator.h"
#include "tests/fuzz/fuzz.h"

static void read_back(const struct rm_option *table, void *values, const json_t *settings)
{
    json_t *again = json_object();

    rm_options_preset(table, values);
    if (rm_options_from_json(table, values, settings, NULL))
        rm_options_to_json(table, values, again);
    rm_options_clear(table, values);
    json_decref(again);
}

/* The settings of a run, as --resume reads them. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *settings = json_loadb((const char *)data, size, 0, NULL);

    read_back(rm_engine_option_table, &(struct rm_engine_options){ 0 }, settings);
    read_back(rm_simulation_option_table, &(struct rm_simulation){ 0 }, settings);
    json_decref(settings);
    return 0;
}
