#include "jit/compiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <filesystem>
#include <thread>
#include <unordered_map>

#include "jit/background_thread.h"
#include "jit/kernel_cache.h"
#include "jit/spare_core.h"
#include "loops/text.h"
#include "loops/verifier.h"
#include "loops/write.h"
#include "primitives/verifier.h"
#include "schedule/plan.h"

namespace rushlight::runtime::jit {
namespace {

const char* our_library() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&our_library), &library);
  return library.dli_fname;
}

/// Among our own dependencies, which may have been loaded outside the global scope.
void* resolve(const char* name) {
  static void* const kHandle = dlopen(our_library(), RTLD_NOW | RTLD_NOLOAD);
  return dlsym(kHandle, name);
}

std::filesystem::path find_plugin() {
  std::error_code ignored;
  return std::filesystem::absolute(our_library(), ignored).parent_path() / codegen::kPluginFile;
}

class Compiler {
 public:
  /// Never destroyed, since its thread may outlive the other statics.
  static Compiler& instance() {
    static Compiler& compiler = *new Compiler;
    return compiler;
  }

  const std::filesystem::path& path() const { return path_; }
  bool has_thread() const { return has_thread_.load(std::memory_order_relaxed); }
  std::mutex& tiers() { return tiers_; }

  /// Waits for the job in progress, but for no other.
  std::unique_lock<std::mutex> interrupt() {
    ++waiting_;
    std::unique_lock working(work_mutex_);
    --waiting_;
    return working;
  }

  const codegen::Plugin& plugin() {
    if (plugin_ == nullptr) load_plugin();
    return *plugin_;
  }

  /// Waits for the job in progress, and starts no other.
  void stop() {
    exiting_ = true;
    interrupt();
  }

  void compile(Job& job) {
    const std::unique_lock working = interrupt();
    run(job, /*releases=*/true);
  }

  void enqueue(const std::shared_ptr<Job>& job) {
    const std::lock_guard lock(queue_mutex_);
    queue_.push_back(job);
  }

  void resume() {
    if (has_thread_) return;
    const std::lock_guard lock(queue_mutex_);
    if (queue_.empty() || exiting_ || has_thread_) return;
    // If no thread can be had now, the interpreter goes on, and a later call tries again.
    has_thread_ = start_background_thread([] { instance().work(); });
  }

 private:
  Compiler() : path_(find_plugin()) {
    pthread_atfork([] { instance().before_fork(); }, [] { instance().after_fork(); },
                   [] {
                     instance().has_thread_ = false;
                     instance().waiting_ = 0;
                     instance().after_fork();
                   });
    std::atexit([] { instance().stop(); });
  }

  void before_fork() {
    tiers_.lock();
    interrupt().release();
    queue_mutex_.lock();
  }

  void after_fork() {
    queue_mutex_.unlock();
    work_mutex_.unlock();
    tiers_.unlock();
  }

  void work() {
    while (true) {
      while (waiting_ > 0) std::this_thread::yield();
      // Dropping a storage may take Python's lock, whose holder may be waiting for ours.
      std::shared_ptr<Job> job;
      const std::lock_guard working(work_mutex_);
      std::unique_lock lock(queue_mutex_);
      if (queue_.empty() || exiting_) {
        has_thread_ = false;
        return;
      }
      job = queue_.front().lock();
      queue_.pop_front();
      lock.unlock();
      if (job != nullptr && job->done) job->weights.release();
      if (job != nullptr && !job->done) run(*job, /*releases=*/false);
    }
  }

  void run(Job& job, bool releases) {
    try {
      job.lower_once();
      if (job.program != nullptr) build(job, releases);
    } catch (const c10::Error& error) {
      job.error = error.what_without_backtrace();
    } catch (const std::exception& error) {
      job.error = error.what();
    }
    job.done = true;
  }

  void build(Job& job, bool releases) {
    primitives::verify(*job.program);
    if (job.gpu) {
      job.gpu_kernel = std::make_shared<GpuKernel>(*job.program, *job.gpu, job.cache);
      job.from_disk = job.gpu_kernel->is_from_disk();
      job.word_count = job.program->word_count;
      return;
    }
    const schedule::Schedule plan = schedule::plan(*job.program, job.machine);
    const loops::Program program = loops::write(plan);
    loops::verify(program);
    const kernel::Kernel kernel = kernel_for(program, job.cache, job.from_disk);
    job.weights = prepare_weights(job.frozen_inputs, plan.frozen_packs, words_read(program),
                                  *job.packed_copies, releases);
    job.word_count = plan.word_count;
    job.pack_count = static_cast<int>(plan.frozen_packs.size());
    job.kernel = kernel;
  }

  void load_plugin() {
    void* library = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void* symbol = library != nullptr ? dlsym(library, codegen::kPluginSymbol) : nullptr;
    if (symbol == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
    const auto* plugin = static_cast<const codegen::Plugin*>(symbol);
    maker_ = RUSHLIGHT_VERSION " " + plugin->describe() + " " +
             std::to_string(std::filesystem::file_size(path_)) + " " +
             std::to_string(std::filesystem::last_write_time(path_).time_since_epoch().count());
    plugin_ = plugin;
  }

  kernel::Kernel kernel_for(const loops::Program& program, const std::filesystem::path& cache,
                            bool& from_disk) {
    if (plugin_ == nullptr) load_plugin();
    const std::string name = std::string(kKernelPrefix) + digest(maker_ + "\n" + print(program));
    kernel::Kernel& kernel = kernels_[name];
    if (kernel != nullptr) return kernel;
    std::optional<std::string> object = read_cached_object(cache, name);
    from_disk = object.has_value();
    if (!from_disk) {
      object = plugin_->compile(program, name);
      write_cached_object(cache, name, *object);
    }
    return kernel = plugin_->load(*object, name, resolve);
  }

  const std::filesystem::path path_;
  std::mutex tiers_;

  std::mutex work_mutex_;
  std::atomic<int> waiting_ = 0;
  const codegen::Plugin* plugin_ = nullptr;
  /// All that a kernel's code depends on besides its program.
  std::string maker_;
  std::unordered_map<std::string, kernel::Kernel> kernels_;

  std::mutex queue_mutex_;
  std::deque<std::weak_ptr<Job>> queue_;
  std::atomic<bool> has_thread_ = false;
  std::atomic<bool> exiting_ = false;
};

/// NVRTC makes statics as it works, which `exit` would destroy before it came to our own handler. But first
/// of all it destroys those of the calling thread.
struct StopAtExit {
  ~StopAtExit() {
    if (gettid() == getpid()) Compiler::instance().stop();
  }
};

}  // namespace

const std::string& missing_compiler() {
  const std::filesystem::path& path = Compiler::instance().path();
  std::error_code ignored;
  static const std::string& missing = *new std::string(
      std::filesystem::exists(path, ignored) ? ""
                                             : "the code generator " + path.string() + " is not installed");
  return missing;
}

void stop_compiling_before_exit() { thread_local const StopAtExit stop; }

std::unique_lock<std::mutex> lock_plugin() { return Compiler::instance().interrupt(); }

const codegen::Plugin& plugin() { return Compiler::instance().plugin(); }

void compile_now(Job& job) { Compiler::instance().compile(job); }

void compile_later(const std::shared_ptr<Job>& job) {
  Compiler::instance().enqueue(job);
  resume_compiling();
}

void resume_compiling() {
  Compiler::instance().resume();
  if (is_compiling()) SpareCore::leave();
}

bool is_compiling() { return Compiler::instance().has_thread(); }

std::unique_lock<std::mutex> lock_tiers() { return std::unique_lock(Compiler::instance().tiers()); }

}  // namespace rushlight::runtime::jit
