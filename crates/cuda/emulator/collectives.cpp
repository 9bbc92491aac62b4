// The stand-in for NCCL. Ranks are processes, which meet in a folder. A collective runs at once, since they all must.
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <string>

#include "libraries.h"

namespace {

enum DataType { UINT8 = 1, INT32 = 2, INT64 = 4, FLOAT32 = 7, FLOAT64 = 8 };

struct Id {
    char folder[128];
};

struct Communicator : Handle {
    Id id;
    int size, rank, turn = 0;

    // Every rank's bytes, one after another, once the stream has reached this point.
    std::string exchange(const char* sent, size_t bytes, void* on) {
        stream = on, enter(), finish(stream), turn++;
        auto path = [&](int of) { return id.folder + ("/" + std::to_string(turn) + "-" + std::to_string(of)); };
        std::ofstream(path(rank) + "~").write(on_device(sent, bytes), bytes);
        REQUIRE(rename((path(rank) + "~").c_str(), path(rank).c_str()) == 0);
        std::string all(bytes * size, 0);
        for (int other = 0; other < size; other++) {
            for (int naps = 0; access(path(other).c_str(), F_OK) != 0; naps++) REQUIRE(naps < 60000), usleep(1000);
            REQUIRE(std::ifstream(path(other)).read(all.data() + other * bytes, bytes).peek() == EOF);
        }
        return all;
    }

    int deliver(char* received, std::string bytes) {
        return enqueue([=, to = on_device(received, bytes.size())] { bytes.copy(to, bytes.size()); }), SUCCESS;
    }
};

template <class T> int sum(const char* sent, char* received, size_t count, Communicator* own, void* stream) {
    std::string all = own->exchange(sent, count * sizeof(T), stream);
    for (size_t i = count; i < count * own->size; i++) ((T*)all.data())[i % count] += ((T*)all.data())[i];
    return own->deliver(received, all.substr(0, count * sizeof(T)));
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(int) { return "unknown"; }

int ncclGetUniqueId(Id* id) {
    snprintf(id->folder, sizeof id->folder, "%s/nccl-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return !mkdtemp(id->folder);
}

int ncclCommInitRank(Communicator** own, int size, Id id, int rank) {
    return *own = new Communicator{{}, id, size, rank}, SUCCESS;
}

int ncclAllReduce(const char* sent, char* received, size_t count, int type, int op, Communicator* own, void* stream) {
    LOCKED;
    REQUIRE(op == 0 && (type == UINT8 || type == INT32 || type == INT64 || type == FLOAT32 || type == FLOAT64));
    auto add = type == FLOAT32   ? sum<float>
               : type == FLOAT64 ? sum<double>
               : type == INT64   ? sum<uint64_t>
               : type == INT32   ? sum<uint32_t>
                                 : sum<uint8_t>;
    return add(sent, received, count, own, stream);
}

int ncclBroadcast(const char* sent, char* received, size_t count, int type, int root, Communicator* own, void* stream) {
    LOCKED;
    REQUIRE(type == UINT8 && root >= 0 && root < own->size);
    return own->deliver(received, own->exchange(sent, count, stream).substr(root * count, count));
}

int ncclAllGather(const char* sent, char* received, size_t count, int type, Communicator* own, void* stream) {
    LOCKED;
    REQUIRE(type == UINT8 && (sent + count <= received || received + count * own->size <= sent));
    return own->deliver(received, own->exchange(sent, count, stream));
}
}
