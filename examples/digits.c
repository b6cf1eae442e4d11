/* Classifies three drawn digits with the demo model, in C99:
 *
 *   cc -std=c99 digits.c $(pkg-config --cflags --libs blocq) -o digits
 *   ./digits digits.onnx
 */
#include <blocq/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 3, SIDE = 8, CLASSES = 10 };

/* clang-format off */
static const char* const drawings[SIDE][COUNT] = {
    {"   ##+  ", "  ###+  ", "  +####+"},
    {"  ####+ ", " +#+##  ", "  +#++#+"},
    {" +#+ +# ", "    ##  ", "     +# "},
    {" +#  +# ", "   +#+  ", "  +####+"},
    {" +#  +# ", "   ##   ", "  +###+ "},
    {" +#  ## ", "  ##    ", "   +#   "},
    {"  ####+ ", "  #####+", "   ##   "},
    {"   ##+  ", "  +####+", "  +#+   "},
};
/* clang-format on */

static void check(blocq_status status) {
  if (status == BLOCQ_OK) return;
  fprintf(stderr, "error: %s\n", blocq_last_error());
  exit(EXIT_FAILURE);
}

static void draw(float images[COUNT][SIDE][SIDE]) {
  for (int image = 0; image < COUNT; ++image) {
    for (int row = 0; row < SIDE; ++row) {
      for (int column = 0; column < SIDE; ++column) {
        const char ink = drawings[row][image][column];
        images[image][row][column] = ink == '#' ? 1.0F : ink == '+' ? 0.5F : 0.0F;
      }
    }
  }
}

static int most_likely(const float logits[CLASSES]) {
  int best = 0;
  for (int digit = 1; digit < CLASSES; ++digit) {
    if (logits[digit] > logits[best]) best = digit;
  }
  return best;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: digits MODEL\n", stderr);
    return 2;
  }
  blocq_options* options;
  blocq_session* session;
  check(blocq_options_create(&options));
  check(blocq_options_set(options, "threads", "2"));
  check(blocq_session_load(argv[1], options, &session));
  blocq_options_destroy(options);

  float images[COUNT][SIDE][SIDE];
  float logits[COUNT][CLASSES];
  draw(images);
  const blocq_tensor input = {BLOCQ_FLOAT32, 4, (const int64_t[]){COUNT, 1, SIDE, SIDE}, images};
  const blocq_tensor output = {BLOCQ_FLOAT32, 2, (const int64_t[]){COUNT, CLASSES}, logits};

  blocq_call* call;
  check(blocq_call_create(&call));
  check(blocq_call_set_input(call, "input", &input));
  check(blocq_call_set_output(call, "logits", &output));
  check(blocq_session_run(session, call));
  for (int image = 0; image < COUNT; ++image) printf("%d\n", most_likely(logits[image]));

  blocq_call_destroy(call);
  blocq_session_destroy(session);
  return 0;
}
