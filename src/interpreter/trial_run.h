#pragma once

#include <cstdint>

namespace rushlight::runtime {

/// While one lives, the calls that this thread begins neither use machine code nor start to build any, and
/// they throw Interrupted once their loops and recursions have made so many turns.
class TrialRun {
 public:
  explicit TrialRun(int64_t turns);
  TrialRun(const TrialRun&) = delete;
  TrialRun& operator=(const TrialRun&) = delete;
  ~TrialRun();

  void count_turn();
  bool was_cut_short() const { return turns_left_ < 0; }

 private:
  int64_t turns_left_;
  TrialRun* outer_;
};

}  // namespace rushlight::runtime
