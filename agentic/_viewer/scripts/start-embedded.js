// Starts the page of a file or a notebook, which has its run in it.

new RunPage().show(JSON.parse($("data").textContent));
