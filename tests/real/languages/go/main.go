package main

import (
	"bytes"
	"context"
	"os"
	"strconv"
	"time"

	"tailtwin"
)

func obey(ctx context.Context, input []byte) ([]byte, error) {
	verb, rest, _ := bytes.Cut(input, []byte(" "))
	callee, order, _ := bytes.Cut(rest, []byte(" "))
	call := func() ([]byte, error) { return tailtwin.Call(ctx, string(callee), order) }
	switch string(verb) {
	case "echo":
		return rest, nil
	case "call":
		output, err := call()
		return append([]byte("go "), output...), err
	case "try":
		if output, err := call(); err == nil {
			return output, nil
		}
		return []byte("caught"), nil
	case "both":
		first := make(chan []byte, 1)
		go func() { output, _ := call(); first <- output }()
		second, err := call()
		return append(<-first, second...), err
	case "repeat":
		left, err := strconv.Atoi(string(order))
		for ; left > 0 && err == nil; left-- {
			_, err = tailtwin.Call(ctx, string(callee), []byte("echo"))
		}
		return nil, err
	case "zeros":
		count, err := strconv.Atoi(string(rest))
		return make([]byte, count), err
	case "pid":
		return []byte(strconv.Itoa(os.Getpid())), nil
	case "exit":
		os.Exit(3)
	case "work":
		length, err := time.ParseDuration(string(rest) + "us")
		for began := time.Now(); time.Since(began) < length; {
		}
		return nil, err
	case "spin":
		for {
		}
	}
	panic("no such order")
}

func main() {
	tailtwin.Serve(map[string]tailtwin.Handler{"go": obey, "go-timed": obey})
}
