package tailtwin

import "unsafe"

// docs/protocol.md says what these mean.
const (
	protocol        = 1
	maxPayloadBytes = 16 << 20
	firstSalt       = 64

	inputFd, outputFd, manifestFd = 3, 4, 5

	callMessage, answerMessage, cancelMessage, readyMessage = 1, 2, 3, 4

	completed, failed = 0, 1

	measured, detached, wasShed, hasTraceback = 1, 2, 8, 16
)

var outcomes = [...]string{"completed", "failed", "timed out", "shed"}

// header has the layout that it has on the wire.
type header struct {
	kind, outcome uint8
	flags         uint16
	sizeBytes     uint32
	tag           uint64
	function, _   int32
	key           uint64
	request, _, _ int64
	parent, _     uint32
}

func (h *header) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(h)), unsafe.Sizeof(*h))
}

type manifest struct {
	Protocol  int
	Functions []string
	Hosted    map[string]string
}

// derive is the output at salt of a SplitMix64 generator that is seeded with key.
func derive(key, salt uint64) uint64 {
	key += (salt + 1) * 0x9E3779B97F4A7C15
	key = (key ^ key>>30) * 0xBF58476D1CE4E5B9
	key = (key ^ key>>27) * 0x94D049BB133111EB
	return key ^ key>>31
}
