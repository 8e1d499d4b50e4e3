all: libbracket.so shout/shout

libbracket.so: bracket.c
	$(CC) -O2 -shared -fPIC -I ../../real/libraries/c $< -o $@

shout/shout: shout/main.go
	cd shout && go build -buildvcs=false
