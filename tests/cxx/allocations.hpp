// The suite replaces operator new, to count.
#ifndef TESTS_CXX_ALLOCATIONS_HPP
#define TESTS_CXX_ALLOCATIONS_HPP

// The calls of operator new on this thread so far.
long allocations();

// The blocks from operator new that are not yet deleted.
long live_blocks();

#endif
