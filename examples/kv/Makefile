# Builds the two programs. With `make CC=rocefuzz-cc` they have sanitizers and coverage.
CFLAGS ?= -O2 -g
LDLIBS = -lrdmacm -libverbs

all: kv_server kv_client

kv_server: server_main.o server.o link.o
kv_client: client_main.o client.o link.o
kv_server kv_client:
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

server_main.o server.o client_main.o client.o link.o: kv.h link.h

clean:
	rm -f kv_server kv_client *.o
