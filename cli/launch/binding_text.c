#include <stdlib.h>

#include "base/buffer.h"
#include "base/json.h"
#include "cli/launch/binding.h"
#include "topologies/cpu_list.h"

void rm_binding_print_exports(const struct rm_binding *binding)
{
    struct rm_buffer lines = { 0 };

    for (size_t i = 0; i < binding->env.count; i++) {
        rm_buffer_printf(&lines, "export %s=", binding->env.items[i].name);
        rm_buffer_add_shell_word(&lines, binding->env.items[i].value);
        rm_buffer_add(&lines, "\n");
    }
    fputs(rm_buffer_text(&lines), stdout);
    rm_buffer_clear(&lines);
}

json_t *rm_binding_to_json(const struct rm_binding *binding)
{
    json_t *document = rm_json_document("railmap-rank", 1), *env = json_object();
    char *cpus = rm_cpu_list_text(binding->cpus);

    for (size_t i = 0; i < binding->env.count; i++)
        json_object_set_new(env, binding->env.items[i].name,
                            rm_json_string(binding->env.items[i].value));
    json_object_set_new(document, "launcher",
                        rm_json_string(binding->launcher.kind ? binding->launcher.name : NULL));
    json_object_set_new(document, "local_rank", rm_json_count(binding->launcher.rank));
    json_object_set_new(document, "local_size", rm_json_count(binding->launcher.size));
    json_object_set_new(document, "gpu", rm_json_count(binding->gpu));
    json_object_set_new(document, "gpu_pci", rm_json_string(binding->gpu_pci));
    json_object_set_new(document, "cpus", rm_json_string(*cpus ? cpus : NULL));
    json_object_set_new(document, "memory_numa", rm_json_count(binding->memory_numa));
    json_object_set_new(document, "env", env);
    json_object_set_new(document, "warnings", rm_warnings_to_json(&binding->warnings));
    free(cpus);
    return document;
}
