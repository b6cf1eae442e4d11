/* Blocq's C API, for C99 and for any language that can call C. docs/c.md is its manual.
 *
 * Strings end with a null character. Pointers must not be null unless a comment allows it, but every
 * blocq_*_destroy() takes null. A function that fails sets the handle that it was to make to null. */
#ifndef BLOCQ_C_API_H
#define BLOCQ_C_API_H

#include <stddef.h>
#include <stdint.h>

#define BLOCQ_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

/* Later releases may add codes, so take every other than BLOCQ_OK for a failure. */
typedef enum blocq_status {
  BLOCQ_OK = 0,
  /* A bad model or input, or a lack of memory. */
  BLOCQ_ERROR = 1,
  /* A null pointer, an index out of range, or a bad option or blocq_tensor. */
  BLOCQ_BAD_ARGUMENT = 2,
  /* See blocq_call_cancel(). */
  BLOCQ_CANCELLED = 3
} blocq_status;

/* Element types, numbered as in ONNX. A bool is a byte of 0 or 1; a 4-bit integer is a byte in its range. */
enum {
  BLOCQ_UNDEFINED = 0,
  BLOCQ_FLOAT32 = 1,
  BLOCQ_UINT8 = 2,
  BLOCQ_INT8 = 3,
  BLOCQ_UINT16 = 4,
  BLOCQ_INT16 = 5,
  BLOCQ_INT32 = 6,
  BLOCQ_INT64 = 7,
  BLOCQ_BOOL = 9,
  BLOCQ_FLOAT16 = 10,
  BLOCQ_FLOAT64 = 11,
  BLOCQ_UINT32 = 12,
  BLOCQ_UINT64 = 13,
  BLOCQ_BFLOAT16 = 16,
  BLOCQ_UINT4 = 21,
  BLOCQ_INT4 = 22
};

/* Describes a dense row-major array, and owns nothing. */
typedef struct blocq_tensor {
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  /* Aligned for the type. Blocq never writes to an input's. */
  void* data;
} blocq_tensor;

/* What a model declares about an input or output. Later releases may add members at the end. */
typedef struct blocq_value_info {
  const char* name;
  int32_t type;
  /* -1 if it is unknown. */
  int32_t rank;
  /* -1 for a dimension that is not fixed. */
  const int64_t* shape;
  /* Each dimension's name, such as "batch", or "". */
  const char* const* symbols;
} blocq_value_info;

typedef struct blocq_options blocq_options;
/* A loaded model. Any number of threads may use it at once. */
typedef struct blocq_session blocq_session;
/* Keeps some outputs of each run as inputs of the next, such as a decoder's cache. */
typedef struct blocq_state blocq_state;
/* The inputs and outputs of a run. It can be run again and again, by one thread at a time. */
typedef struct blocq_call blocq_call;

/* NOLINTEND(modernize-use-using) */

BLOCQ_C_API const char* blocq_version(void);
/* Why this thread's latest failed function failed. Valid until the next one fails. */
BLOCQ_C_API const char* blocq_last_error(void);

BLOCQ_C_API blocq_status blocq_options_create(blocq_options** options);
/* Takes the names of the Python API and values as text, such as "threads" and "2". */
BLOCQ_C_API blocq_status blocq_options_set(blocq_options* options, const char* name, const char* value);
BLOCQ_C_API void blocq_options_destroy(blocq_options* options);

/* Loads an ONNX or compiled model. `options` may be null, and is not needed afterwards. */
BLOCQ_C_API blocq_status blocq_session_load(const char* path, const blocq_options* options,
                                            blocq_session** session);
/* The same from memory, which is not needed afterwards. */
BLOCQ_C_API blocq_status blocq_session_load_bytes(const void* bytes, size_t size,
                                                  const blocq_options* options, blocq_session** session);
BLOCQ_C_API void blocq_session_destroy(blocq_session* session);

/* The counts of a null session are 0. What the others return lives as long as the session. */
BLOCQ_C_API size_t blocq_session_input_count(const blocq_session* session);
BLOCQ_C_API size_t blocq_session_output_count(const blocq_session* session);
BLOCQ_C_API blocq_status blocq_session_input(const blocq_session* session, size_t index,
                                             const blocq_value_info** info);
BLOCQ_C_API blocq_status blocq_session_output(const blocq_session* session, size_t index,
                                              const blocq_value_info** info);
/* A value of the model's metadata_props, or null if it has no such key. */
BLOCQ_C_API blocq_status blocq_session_property(const blocq_session* session, const char* key,
                                                const char** value);

BLOCQ_C_API blocq_status blocq_session_run(const blocq_session* session, blocq_call* call);
/* Says where each node runs and why, as the JSON of `blocq explain --json`, for the shapes of the call's
 * inputs. `call` may be null. Give the text to blocq_text_destroy(). */
BLOCQ_C_API blocq_status blocq_session_explain(const blocq_session* session, const blocq_call* call,
                                               char** json);
BLOCQ_C_API void blocq_text_destroy(char* text);
/* Writes the model in the compiled format, whole or not at all. */
BLOCQ_C_API blocq_status blocq_session_save(const blocq_session* session, const char* path);

/* Keeps outputs[i] as the next run's inputs[i]. With a count of 0 they may be null, and each `present...` is
 * paired with its `past_key_values...`. The state may outlive the session. */
BLOCQ_C_API blocq_status blocq_state_create(const blocq_session* session, const char* const* outputs,
                                            const char* const* inputs, size_t count, blocq_state** state);
/* Paired inputs may be left out. A run that fails leaves the state as it was. */
BLOCQ_C_API blocq_status blocq_state_run(blocq_state* state, blocq_call* call);
BLOCQ_C_API blocq_status blocq_state_reset(blocq_state* state);
BLOCQ_C_API void blocq_state_destroy(blocq_state* state);

BLOCQ_C_API blocq_status blocq_call_create(blocq_call** call);
/* Copies the name and the shape, but not the elements, which each run reads in place. Null takes the input
 * back. */
BLOCQ_C_API blocq_status blocq_call_set_input(blocq_call* call, const char* name, const blocq_tensor* tensor);
/* Asks for an output. Runs write it into `buffer`, which must have its type and shape, or into memory of
 * the call's if that is null. A call that asks for none gets all, but for those that a state keeps. */
BLOCQ_C_API blocq_status blocq_call_set_output(blocq_call* call, const char* name,
                                               const blocq_tensor* buffer);
/* An output of the latest successful run, valid until another one has ended or the call is destroyed. */
BLOCQ_C_API blocq_status blocq_call_output(const blocq_call* call, const char* name, blocq_tensor* tensor);
/* Makes the run in progress, and later ones until blocq_call_uncancel(), end soon with BLOCQ_CANCELLED.
 * Unlike the others, these two may be called from any thread or signal handler at any time. */
BLOCQ_C_API void blocq_call_cancel(blocq_call* call);
BLOCQ_C_API void blocq_call_uncancel(blocq_call* call);
BLOCQ_C_API void blocq_call_destroy(blocq_call* call);

#ifdef __cplusplus
}
#endif

#endif
