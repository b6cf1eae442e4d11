#include "base/rethrow.h"

#include <new>

#include "base/memory_budget.h"
#include "base/text.h"

namespace blocq {

void rethrow_in(std::string_view context) {
  try {
    throw;
  } catch (const Cancelled&) {
    throw;
  } catch (const OverMemoryLimit& error) {
    throw OverMemoryLimit(str(context, ": ", error.what()));
  } catch (const std::bad_alloc&) {
    fail(context, ": out of memory");
  } catch (const std::exception& error) {
    fail(context, ": ", error.what());
  }
}

}  // namespace blocq
