// Asks the gateway what to show, shows it, and reports a click: `go run recommend.go [URL]`.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"
)

type reply struct {
	EventID  string `json:"event_id"`
	Arm      string
	Fallback bool
	Error    struct{ Message string }
}

var (
	gateway  = "http://127.0.0.1:8000"
	baseline = []string{"sport", "science"} // what the page would show without the bandit
	client   http.Client
)

func post(path string, body map[string]any) (result reply, err error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return result, err
	}
	request, err := http.NewRequest(http.MethodPost, gateway+path, bytes.NewReader(encoded))
	if err != nil {
		return result, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token := os.Getenv("LINUCB_GATEWAY__TOKEN"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&result)
	if response.StatusCode >= 300 {
		err = fmt.Errorf("%d: %s", response.StatusCode, result.Error.Message)
	}
	return result, err
}

func main() {
	if len(os.Args) > 1 {
		gateway = os.Args[1]
	}
	timeoutMs, err := strconv.Atoi(os.Getenv("TIMEOUT_MS"))
	if err != nil {
		timeoutMs = 500
	}
	// Longer than the gateway's, so that its fallback arrives.
	client.Timeout = time.Duration(timeoutMs)*time.Millisecond + time.Second

	// The gateway returns the baseline if the service is slow or down. An error means that the gateway itself failed.
	features := []float64{0.1, 0, 0.7, 0.2, 0, 1}
	answer, err := post("/v1/recommend", map[string]any{"features": features, "baseline": baseline, "timeout_ms": timeoutMs})
	if err != nil {
		log.Println("no recommendation:", err)
		answer = reply{Arm: baseline[0], Fallback: true}
	}
	if answer.Fallback {
		fmt.Println("show the baseline", answer.Arm)
	} else {
		fmt.Println("show", answer.Arm)
	}

	// A real page keeps event_id and arm in its link, and sends this when the reader clicks. Sending it twice is safe.
	if answer.EventID != "" {
		click := map[string]any{"event_id": answer.EventID, "arm": answer.Arm, "reward": 1}
		if _, err := post("/v1/rewards", click); err != nil {
			log.Fatal(err)
		}
		fmt.Println("clicked", answer.Arm)
	}
}
