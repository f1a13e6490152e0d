#include "planner/workload.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

enum { LARGEST = 1 << 24, MOST_ROUTES = 256, LATENT_NOPE_WIDTH = 128, LATENT_ROPE_WIDTH = 64 };

/* Families whose MLP has no gate, and is four times the hidden size unless they say otherwise. */
static const char *const ungated[] = { "bert",        "bloom",      "falcon",     "gpt2",
                                       "gpt_bigcode", "gpt_neox",   "gpt_neo",    "gptj",
                                       "mpt",         "nemotron",   "nemotron_h", "opt",
                                       "phi",         "starcoder2", NULL };

/* Keys of models in which some layers are not attention and an MLP. */
static const char *const hybrid_keys[] = { "hybrid_override_pattern",
                                           "attn_layer_period",
                                           "mamba_d_state",
                                           "linear_num_key_heads",
                                           "linear_attn_config",
                                           "block_configs",
                                           "layers_block_type",
                                           "o_lora_rank",
                                           "conv_L_cache",
                                           "state_size",
                                           "cross_attention_layers",
                                           NULL };

/* A multimodal model keeps its language model in one of these, and DBRX two parts of its own. */
static const char *const wrappers[] = { "thinker_config", "text_config", "llm_config",
                                        "language_config", NULL };
static const char *const parts[] = { "attn_config", "ffn_config", NULL };

struct config {
    const json_t *keys;
    struct rm_error error;
};

/* Null counts as absent. */
static const json_t *member(const struct config *config, const char *key)
{
    const json_t *value = json_object_get(config->keys, key);

    for (size_t i = 0; !value && parts[i]; i++)
        value = json_object_get(json_object_get(config->keys, parts[i]), key);
    return json_is_null(value) ? NULL : value;
}

/* The value of the first key that is present, else `preset`. A preset of -1 requires a key. */
#define NUMBER(config, preset, ...) number(config, preset, (const char *[]){ __VA_ARGS__, NULL })
static int number(struct config *config, int preset, const char *const *keys)
{
    for (const char *const *key = keys; *key; key++) {
        const json_t *value = member(config, *key);
        double real = json_is_number(value) ? json_number_value(value) : NAN;

        if (real >= (preset != 0) && real <= LARGEST && real == floor(real))
            return (int)real;
        if (value) {
            rm_reject(&config->error, "%s must be one whole number from %d to %d", *key,
                      preset != 0, LARGEST);
            return 1;
        }
    }
    if (preset < 0)
        rm_reject(&config->error, "it lacks the key %s", keys[0]);
    return preset < 0 ? 1 : preset;
}

static void read_attention(struct config *config, struct rm_transformer *model)
{
    bool one_key = json_is_true(member(config, "multi_query")) &&
                   !json_is_true(member(config, "new_decoder_architecture"));

    model->heads = NUMBER(config, -1, "num_attention_heads", "n_head", "n_heads", "num_heads");
    model->kv_heads = one_key ? 1
                              : NUMBER(config, model->heads, "num_key_value_heads", "num_kv_heads",
                                       "kv_n_heads", "multi_query_group_num");

    /* Every model of this family has latent attention, so its keys have defaults. */
    bool deepseek =
        rm_text_starts(model->name, "deepseek_v2") || rm_text_starts(model->name, "deepseek_v3");

    model->kv_rank = NUMBER(config, deepseek ? 512 : 0, "kv_lora_rank");
    if (model->kv_rank) {
        bool unsaid = deepseek && !json_object_get(config->keys, "q_lora_rank");

        model->query_rank = NUMBER(config, unsaid ? 1536 : 0, "q_lora_rank");
        model->rope_width = NUMBER(config, 0, "qk_rope_head_dim");
        if (!member(config, "qk_rope_head_dim"))
            model->rope_width = LATENT_ROPE_WIDTH;
        model->key_width =
            NUMBER(config, LATENT_NOPE_WIDTH, "qk_nope_head_dim") + model->rope_width;
        model->value_width = NUMBER(config, LATENT_NOPE_WIDTH, "v_head_dim");
        model->kv_heads = model->heads;
    } else {
        int usual = model->hidden % model->heads ? -1 : model->hidden / model->heads;

        model->key_width = NUMBER(config, usual, "head_dim", "kv_channels", "attention_head_dim");
        model->value_width = NUMBER(config, model->key_width, "v_head_dim");
    }
    if (model->heads % model->kv_heads)
        rm_reject(&config->error, "its %d key-value heads do not divide its %d attention heads",
                  model->kv_heads, model->heads);
}

static int count_expert_layers(struct config *config, int layers)
{
    const json_t *marks = member(config, "moe_layer_freq"), *listed = member(config, "moe_layers");
    const json_t *kinds = member(config, "layers_block_type");
    const char *pattern = rm_or_empty(json_string_value(member(config, "hybrid_override_pattern")));
    int count = 0;

    for (size_t i = 0; i < (size_t)layers && i < json_array_size(kinds); i++)
        count += rm_text_equal(json_string_value(json_array_get(kinds, i)), "moe");
    for (size_t i = 0; i < (size_t)layers && pattern[i] && !kinds; i++)
        count += pattern[i] == 'E';
    if (count)
        return count;
    if (json_is_array(listed))
        return (int)RM_MIN(json_array_size(listed), (size_t)layers);
    for (size_t i = 0; i < json_array_size(marks) && i < (size_t)layers; i++)
        count += json_number_value(json_array_get(marks, i)) > 0;
    if (json_is_array(marks))
        return count;

    int dense =
        NUMBER(config, 0, "first_k_dense_replace", "num_dense_layers", "moe_layer_start_index");
    int every = NUMBER(config, 1, "moe_layer_freq", "decoder_sparse_step",
                       "interleave_moe_layer_step", "expert_layer_period", "moe_layer_interval");

    count = (layers - dense) / every - (int)json_array_size(member(config, "mlp_only_layers"));
    return RM_MAX(count, 0);
}

#define TOP_K                                                                                      \
    "num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_top_k", "moe_topk",  \
        "moe_k", "top_k_experts"
#define EXPERTS "n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"
#define MLP_WIDTH "intermediate_size", "ffn_hidden_size", "n_inner", "ffn_dim", "d_ff"

static void read_experts(struct config *config, struct rm_transformer *model)
{
    bool routes = NUMBER(config, 0, TOP_K) > 1 || NUMBER(config, 0, "moe_intermediate_size");

    if (routes && !NUMBER(config, 0, EXPERTS))
        rm_reject(&config->error, "it routes tokens to experts, but lacks their number: the key "
                                  "n_routed_experts, num_local_experts or num_experts");
    if (NUMBER(config, 0, EXPERTS) < 2 ||
        !(model->expert_layers = count_expert_layers(config, model->layers)))
        return;
    model->experts = NUMBER(config, -1, EXPERTS);
    model->top_k = NUMBER(config, -1, TOP_K);

    /* In these families intermediate_size is the dense layers', and far wider than an expert. */
    bool own_width = member(config, "n_routed_experts") || member(config, "decoder_sparse_step");

    model->expert_width = own_width ? NUMBER(config, -1, "moe_intermediate_size")
                                    : NUMBER(config, -1, "moe_intermediate_size", MLP_WIDTH);

    int64_t shared =
        rm_text_starts(model->name, "llama4")
            ? 1
            : NUMBER(config, 0, "n_shared_experts", "num_shared_experts", "moe_num_shared_experts");

    model->shared_width = NUMBER(config, 0, "shared_expert_intermediate_size",
                                 "shared_intermediate_size", "moe_shared_expert_intermediate_size");

    /* In Gemma 4 the dense MLP runs beside the experts. */
    if (json_is_true(member(config, "enable_moe_block")))
        model->shared_width = NUMBER(config, -1, MLP_WIDTH);
    model->routed_hidden =
        NUMBER(config, model->hidden, "routed_expert_hidden_size", "moe_latent_size");
    if (!model->shared_width)
        model->shared_width = (int)RM_MIN(shared * model->expert_width, LARGEST);
    model->expert_groups = NUMBER(config, 1, "n_group");
    model->top_groups = NUMBER(config, model->expert_groups, "topk_group");
    if (model->top_k > MOST_ROUTES || model->expert_groups > MOST_ROUTES)
        rm_reject(&config->error, "num_experts_per_tok and n_group may be %d at most", MOST_ROUTES);
    else if (model->experts % model->expert_groups || model->top_groups > model->expert_groups)
        rm_reject(&config->error, "n_group %d and topk_group %d do not fit its %d experts",
                  model->expert_groups, model->top_groups, model->experts);
    else if (model->top_k > model->experts / model->expert_groups * model->top_groups)
        rm_reject(&config->error,
                  "num_experts_per_tok is %d, and a token has only %d to choose from", model->top_k,
                  model->experts / model->expert_groups * model->top_groups);
}

static void read_model(struct config *config, struct rm_transformer *model)
{
    const char *name = rm_or_empty(json_string_value(member(config, "model_type")));
    const json_t *tied = member(config, "tie_word_embeddings");
    size_t listed = RM_MIN(json_array_size(member(config, "layers_block_type")), LARGEST);
    const json_t *attention = member(config, "attn_type_list");
    bool gated = rm_text_choice(name, ungated) < 0;

    if (strlen(name) < sizeof(model->name))
        memcpy(model->name, name, strlen(name));
    if (json_is_true(member(config, "is_encoder_decoder")))
        rm_reject(&config->error,
                  "is_encoder_decoder is set, and only a single stack of layers is modelled");
    model->hidden = NUMBER(config, -1, "hidden_size", "n_embd", "d_model", "n_embed", "dim");
    model->layers = NUMBER(config, listed > 0 ? (int)listed : -1, "num_hidden_layers", "n_layer",
                           "n_layers", "num_layers");
    read_attention(config, model);
    model->vocabulary = NUMBER(config, -1, "vocab_size", "padded_vocab_size");
    read_experts(config, model);
    if (model->expert_layers < model->layers)
        model->mlp_width = NUMBER(config, 0, "intermediate_size_mlp", "dense_intermediate_size");
    if (model->expert_layers < model->layers && !model->mlp_width)
        model->mlp_width = NUMBER(config, gated ? -1 : 4 * model->hidden, MLP_WIDTH);
    model->mlp_matrices = gated ? 3 : 2;
    model->tied = tied ? json_is_true(tied)
                       : !gated || rm_text_starts(name, "gemma") || rm_text_starts(name, "cohere");
    for (size_t i = 0; hybrid_keys[i]; i++)
        if (member(config, hybrid_keys[i]))
            model->unusual_layers = hybrid_keys[i];
    for (size_t i = 0; i < json_array_size(attention); i++)
        if (json_number_value(json_array_get(attention, i)) != 1)
            model->unusual_layers = "attn_type_list";
}

bool rm_transformer_parse(struct rm_transformer *model, struct rm_input *input,
                          struct rm_error *err)
{
    /* Python writes Infinity, as Mamba's configurations have it, and JSON has no such word. */
    for (char *at = input->text; (at = strstr(at, " Infinity"));)
        at = mempcpy(at, "     null", strlen(" Infinity"));

    json_t *document = rm_json_parse(input, err);
    struct config config = { document };

    if (!document)
        return false;
    for (size_t i = 0; wrappers[i]; i++)
        if (json_is_object(json_object_get(config.keys, wrappers[i])))
            config.keys = json_object_get(config.keys, wrappers[i]);
    *model = (struct rm_transformer){ 0 };
    read_model(&config, model);
    json_decref(document);
    return !config.error.status ||
           rm_reject(err, "%s: %s; --workload takes a model's Hugging Face config.json",
                     input->name, config.error.text);
}

double rm_attention_weights(const struct rm_transformer *m)
{
    double hidden = m->hidden, queries = (double)m->heads * m->key_width;
    double kv = (double)m->kv_heads * (m->key_width - m->rope_width + m->value_width);

    return (m->query_rank ? m->query_rank * (hidden + queries) : hidden * queries) +
           (m->kv_rank ? m->kv_rank * (hidden + kv) + hidden * m->rope_width : hidden * kv) +
           hidden * m->heads * m->value_width;
}

double rm_mlp_weights(const struct rm_transformer *model, int width)
{
    return (double)model->mlp_matrices * model->hidden * width;
}

double rm_expert_weights(const struct rm_transformer *model)
{
    return (double)model->mlp_matrices * model->routed_hidden * model->expert_width;
}

double rm_transformer_weights(const struct rm_transformer *m)
{
    return (m->tied ? 1.0 : 2.0) * m->vocabulary * m->hidden + m->layers * rm_attention_weights(m) +
           (m->layers - m->expert_layers) * rm_mlp_weights(m, m->mlp_width) +
           m->expert_layers * (m->experts * (rm_expert_weights(m) + m->hidden) +
                               rm_mlp_weights(m, m->shared_width));
}
