// A function that does nothing, which `tailtwin calibrate` times.
package main

import (
	"context"

	"tailtwin"
)

func leaf(context.Context, []byte) ([]byte, error) { return nil, nil }

func main() { tailtwin.Serve(map[string]tailtwin.Handler{"leaf": leaf}) }
