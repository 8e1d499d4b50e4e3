package main

import (
	"bytes"
	"context"

	"tailtwin"
)

func shout(ctx context.Context, input []byte) ([]byte, error) {
	return tailtwin.Call(ctx, "reverse", bytes.ToUpper(input))
}

func main() {
	tailtwin.Serve(map[string]tailtwin.Handler{"shout": shout})
}
