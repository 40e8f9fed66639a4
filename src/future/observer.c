#include "future/observer.h"

const struct observer *mfi_observer;
atomic_bool mfi_tracing;
