# Write the state files of a made-up job, whose ranks form a ring.
#
# usage: awk -v prefix=PREFIX -v size=RANKS -v hang=HANG -f generate.awk
#
#   tag     the middle rank waits for a wrong tag, and each other rank for the next one towards it
#   cycle   each rank waits for the next
#   pairs   each even rank and the next wait for each other, with a tag of their own
#   chain   each rank is in a later broadcast than the one before it, and rank 0 wrote no file

function message(peer, tag, what, awaited) {
    return sprintf("{\"kind\":\"receive\",\"awaited\":%s,\"what\":\"%s\",\"comm\":\"1\"," \
        "\"peer\":%d,\"tag\":%d}", awaited, what, peer, tag)
}

BEGIN {
    middle = int(size / 2)
    for (rank = hang == "chain"; rank < size; rank++) {
        call = "MPI_Recv"
        arrivals = ""
        collectives = 0
        if (hang == "tag") {
            waits = message(rank < middle ? rank + 1 : rank - 1, rank == middle ? 8 : 7, call, "true")
            if (rank >= middle)
                arrivals = message((rank + 1) % size, 7, "a message", "false")
            if (rank == middle)
                arrivals = arrivals "," message(rank - 1, 7, "a message", "false")
        } else if (hang == "cycle") {
            waits = message((rank + 1) % size, 0, call, "true")
        } else if (hang == "pairs") {
            waits = message(rank % 2 ? rank - 1 : rank + 1, rank, call, "true")
        } else {
            call = "MPI_Bcast"
            collectives = rank
            waits = "{\"kind\":\"collective\",\"awaited\":true,\"what\":\"MPI_Bcast\"," \
                "\"comm\":\"1\",\"number\":" rank "}"
        }
        file = prefix "." rank
        printf "{\"format\":\"mfut-state\",\"version\":1,\"job\":\"\",\"program\":\"ring\"," \
            "\"host\":\"node%d\",\"pid\":%d,\"size\":%d,\"rank\":%d,\"watchdog\":10000," \
            "\"started\":1000000,\"written\":2000000,\n", rank / 64, 1000 + rank, size, rank >file
        printf "\"calls\":[{\"name\":\"%s\",\"main\":true,\"drives\":true,\"timed\":false," \
            "\"in_callback\":false}],\n", call >file
        printf "\"waits\":[%s],\n\"failures\":[],\n\"arrivals\":[%s],\n", waits, arrivals >file
        printf "\"comms\":[{\"key\":\"1\",\"id\":\"1\",\"size\":%d,\"collectives\":%d," \
            "\"name\":\"MPI_COMM_WORLD\",\"origin\":\"MPI_Init\",\"last\":\"MPI_Bcast\"," \
            "\"members\":[[0,%d,1]]}],\n", size, collectives, size >file
        print "\"finalized\":false,\"moving\":false,\"driven\":true,\"serving\":false," \
            "\"threads\":false,\"progress_thread\":false,\"cut\":false}" >file
        close(file)
    }
}
