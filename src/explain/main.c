/* mfut-explain: joins the state files of a stalled job, and names the likely cause. */
#include "config.h"

#include "explain/activity.h"
#include "explain/dot.h"
#include "explain/text.h"

#include <dirent.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MESSAGES_SHOWN = 20, EXIT_USAGE = 2 };

static const char usage[] =
    "usage: mfut-explain [--dot] [--all] FILE|PREFIX|DIRECTORY...\n"
    "Name the likely cause of a hang, from the files of a job that ran with\n"
    "MFUT_WATCHDOG=time and MFUT_WATCHDOG_FILE=PREFIX.\n"
    "\n"
    "  --dot      print the graph of waits, for Graphviz\n"
    "  --all      leave nothing out to fit a screen\n"
    "  --help     print this\n"
    "  --version  print the version\n";

static void add_file(report_list *reports, const char *path)
{
    struct report *report = read_report(path);
    if (report)
        APPEND(*reports, report);
}

/* Whether the name is `stem`, a dot and a number. A stem of NULL stands for any. */
static bool is_of_a_rank(const char *name, const char *stem)
{
    const char *dot = strrchr(name, '.');
    return dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")] &&
           (!stem ||
            (strlen(stem) == (size_t)(dot - name) && strncmp(name, stem, strlen(stem)) == 0));
}

/* The directory is the first `length` bytes of the argument. Gives how many names matched, or -1
 * and an errno. */
static int add_directory(report_list *reports, const char *argument, size_t length,
                         const char *stem)
{
    char *folder = memcpy(ALLOCATE(length + sizeof "/", char), argument, length);
    if (length && folder[length - 1] != '/')
        folder[length++] = '/';
    DIR *directory = opendir(length ? folder : ".");
    if (!directory)
        return -1;
    int found = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (is_of_a_rank(entry->d_name, stem)) {
            char *path = ALLOCATE(length + strlen(entry->d_name) + 1, char);
            (void)stpcpy(stpcpy(path, folder), entry->d_name);
            add_file(reports, path);
            found++;
        }
    (void)closedir(directory);
    return found;
}

/* A prefix is often also the name of the program, or of a directory. */
static void add_argument(report_list *reports, const char *argument)
{
    struct stat status;
    const char *slash = strrchr(argument, '/');
    const char *stem = slash ? slash + 1 : argument;
    bool exists = stat(argument, &status) == 0;
    bool is_directory = exists && S_ISDIR(status.st_mode);
    bool is_file = exists && !is_directory;
    int found = is_directory ? add_directory(reports, argument, strlen(argument), NULL) : 0;
    if (found == 0 && !(is_file && is_of_a_rank(stem, NULL)))
        found = add_directory(reports, argument, (size_t)(stem - argument), stem);
    if (found > 0)
        return;
    if (is_file)
        add_file(reports, argument);
    else
        leave_out(argument, "%s",
                  found < 0      ? strerror(errno)
                  : is_directory ? "no file in it has a name that ends in a rank's number"
                                 : "no such file, and none with a rank's number after that name");
}

static int finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    perror("mfut-explain: cannot write the output");
    return EXIT_FAILURE;
}

static int explain(char *const arguments[], int count, bool as_dot, bool shows_all)
{
    report_list reports = {0};
    if (!shows_all)
        limit_messages(MESSAGES_SHOWN);
    for (int i = 0; i < count; i++)
        add_argument(&reports, arguments[i]);
    struct job job = join_reports(reports);
    count_unnamed_files();
    if (job.reports == 0) {
        fputs("mfut-explain: there is no state file to explain. A rank has one only while it is "
              "stalled, in a job that runs with MFUT_WATCHDOG and MFUT_WATCHDOG_FILE\n",
              stderr);
        return EXIT_FAILURE;
    }
    find_activities(&job);
    near_miss_list misses = match_messages(&job);
    struct graph graph = build_graph(&job, find_groups(&job));
    cause_list causes = find_causes(&graph, misses);
    (as_dot ? print_dot : print_text)(&(struct page){stdout, &job, shows_all}, &graph, causes);
    return finish_output();
}

int main(int argc, char *argv[])
{
    static const struct option options[] = {{"all", no_argument, NULL, 'a'},
                                            {"dot", no_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {NULL, 0, NULL, 0}};
    bool as_dot = false;
    bool shows_all = false;
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h' || option == 'v') {
            fputs(option == 'h' ? usage : "mfut-explain " PACKAGE_VERSION "\n", stdout);
            return finish_output();
        }
        if (option == '?') {
            char letter[] = {'-', (char)optopt, '\0'};
            bool is_long = strncmp(argv[optind - 1], "--", 2) == 0;
            fprintf(stderr, "mfut-explain: there is no option %s\n%s",
                    printable(is_long ? argv[optind - 1] : letter), usage);
            return EXIT_USAGE;
        }
        as_dot |= option == 'd';
        shows_all |= option == 'a';
    }
    if (optind == argc) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    return explain(argv + optind, argc - optind, as_dot, shows_all);
}
