#include "frontend/state/cached_results.h"

namespace rushlight::frontend {

void keep_results(Context& cx, uint64_t key) {
  cx.knowledge.learn(key);
  throw Restart();
}

void require_own(Context& cx, const Site* site) {
  if (const auto found = cx.uncached.find(site); found != cx.uncached.end()) keep_results(cx, found->second);
}

}  // namespace rushlight::frontend
