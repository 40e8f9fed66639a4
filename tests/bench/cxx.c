/* What mfut.hpp adds to a link of a chain.
 *
 * usage: cxx [TEXT], on one rank */
#include "bench.h"
#include "cxx_chain.h"

static void chains_with_a_word(int items)
{
    for (int done = 0; done < items; done += LINKS)
        check_answer(cxx_chain_with_a_word(LINKS, 1), LINKS);
}

static void chains_with_a_cell(int items)
{
    for (int done = 0; done < items; done += LINKS)
        check_answer(cxx_chain_with_a_cell(LINKS, 1), LINKS);
}

int main(int argc, char **argv)
{
    static const struct section section = {"C++", 1, .level = MPI_THREAD_SINGLE};
    const struct row *c = &local_rows[CHAIN_ROW];
    const char *baseline = "a link of a C chain";
    const struct row rows[] = {
        {"a C++ then, 8 bytes captured", c->items, chains_with_a_word, c->work, baseline, 1.3},
        {"a C++ then, 24 bytes captured", c->items, chains_with_a_cell, c->work, baseline, 1.3},
        {0},
    };
    begin_section(&section, argc > 1 ? argv[1] : "");
    run_table(rows);
    end_section();
    return 0;
}
