// Package tailtwin serves Go functions on the tailtwin engine. Each call runs in a goroutine.
package tailtwin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"sync"
	"time"
)

// A Handler is the body of a function. Its context is cancelled when the call times out or has returned.
type Handler func(ctx context.Context, input []byte) ([]byte, error)

// CallFailed says that a call's last attempt "failed", "timed out" or was "shed".
type CallFailed struct{ Function, Outcome string }

func (e *CallFailed) Error() string {
	return fmt.Sprintf("the call of %s ended as %q", e.Function, e.Outcome)
}

var errTooLarge = errors.New("a payload is over the limit of 16 MB")

type answer struct {
	header
	output []byte
}

type worker struct {
	indexOf  map[string]int32
	handlers []Handler
	output   *os.File

	sync.Mutex // for the rest, and for jobs; it is held while writing, so no call follows its job's answer
	buffer     []byte
	jobs       map[uint64]*job
	waiting    map[uint64]chan answer
	lastTag    uint64
	complained time.Time
}

type job struct {
	*worker
	call    header
	cancel  context.CancelFunc
	draws   uint64
	flags   uint16
	hasLeft bool
}

type jobKey struct{}

// Serve runs the functions that the scenario gives this program, by their names there. It does not return.
func Serve(handlers map[string]Handler) {
	var told manifest
	if json.NewDecoder(os.NewFile(manifestFd, "manifest")).Decode(&told) != nil || told.Protocol != protocol {
		log.Fatalf("tailtwin: this program is a handler, to be started by an engine with protocol %d", protocol)
	}
	w := &worker{
		indexOf: map[string]int32{},
		output:  os.NewFile(outputFd, "engine"),
		jobs:    map[uint64]*job{},
		waiting: map[uint64]chan answer{},
	}
	for index, name := range told.Functions {
		if _, isHosted := told.Hosted[name]; isHosted && handlers[name] == nil {
			log.Fatalf("tailtwin: %s has no handler for the function %q", os.Args[0], name)
		}
		w.indexOf[name] = int32(index)
		w.handlers = append(w.handlers, handlers[name])
	}
	w.send(header{kind: readyMessage}, nil)
	input := bufio.NewReaderSize(os.NewFile(inputFd, "engine"), 1<<16)
	for w.hear(input) == nil {
	}
	os.Exit(0)
}

// Call calls a function and waits for its output. Any goroutine may use a handler's context for it.
func Call(ctx context.Context, function string, input []byte) ([]byte, error) {
	answers := make(chan answer, 1)
	j, err := issue(ctx, function, input, answers)
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case got := <-answers:
		if got.flags&wasShed != 0 {
			j.Lock()
			j.flags |= wasShed
			j.Unlock()
		}
		if got.outcome != completed {
			return nil, &CallFailed{function, outcomes[got.outcome]}
		}
		return got.output, nil
	}
}

// Detach calls a function that nobody waits for.
func Detach(ctx context.Context, function string, input []byte) error {
	_, err := issue(ctx, function, input, nil)
	return err
}

func issue(ctx context.Context, function string, input []byte, answers chan answer) (*job, error) {
	j, isJob := ctx.Value(jobKey{}).(*job)
	if !isJob {
		return nil, errors.New("the context is not that of a handler")
	}
	index, isKnown := j.indexOf[function]
	if !isKnown {
		return nil, fmt.Errorf("unknown function %q", function)
	}
	if len(input) > maxPayloadBytes {
		return nil, errTooLarge
	}
	j.Lock()
	defer j.Unlock()
	if j.hasLeft || ctx.Err() != nil {
		return nil, context.Canceled
	}
	j.draws++
	call := header{kind: callMessage, flags: j.call.flags & measured, function: index}
	call.key, call.parent = derive(j.call.key, firstSalt+j.draws), uint32(j.call.tag)
	if answers == nil {
		call.flags |= detached
	} else {
		j.lastTag++
		call.tag, j.waiting[j.lastTag] = j.lastTag, answers
	}
	j.send(call, input)
	return j, nil
}

func (w *worker) hear(input io.Reader) error {
	var message header
	if _, err := io.ReadFull(input, message.bytes()); err != nil {
		return err
	}
	payload := make([]byte, message.sizeBytes)
	if _, err := io.ReadFull(input, payload); err != nil {
		return err
	}
	w.Lock()
	defer w.Unlock()
	switch message.kind {
	case callMessage:
		j := &job{worker: w, call: message}
		ctx, cancel := context.WithCancel(context.WithValue(context.Background(), jobKey{}, j))
		j.cancel, w.jobs[message.tag] = cancel, j
		go j.run(ctx, payload)
	case answerMessage:
		w.waiting[message.tag] <- answer{message, payload}
		delete(w.waiting, message.tag)
	case cancelMessage:
		if j := w.jobs[message.tag]; j != nil {
			j.cancel()
		}
	}
	return nil
}

func (j *job) run(ctx context.Context, input []byte) {
	var output []byte
	err := errors.New("its goroutine exited")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		j.finish(output, err)
	}()
	if output, err = j.handlers[j.call.function](ctx, input); len(output) > maxPayloadBytes {
		err = errTooLarge
	}
}

func (j *job) finish(output []byte, err error) {
	j.Lock()
	defer j.Unlock()
	end := header{kind: answerMessage, flags: j.flags, tag: j.call.tag}
	if err != nil {
		end.outcome, output = failed, nil
		isOwn := !errors.As(err, new(*CallFailed)) && !errors.Is(err, context.Canceled)
		if isOwn && time.Since(j.complained) > time.Second {
			j.complained, output = time.Now(), []byte(err.Error())
			end.flags |= hasTraceback
		}
	}
	j.send(end, output)
	j.hasLeft = true
	j.cancel()
	delete(j.jobs, j.call.tag)
}

func (w *worker) send(message header, payload []byte) {
	message.sizeBytes = uint32(len(payload))
	w.buffer = append(append(w.buffer[:0], message.bytes()...), payload...)
	if _, err := w.output.Write(w.buffer); err != nil {
		os.Exit(0)
	}
}
