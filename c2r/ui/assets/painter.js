// Paint on a transparent canvas over the shot's first frame. A button sends the strokes to the server as a PNG.

let last = null;

function stroke(event) {
  const canvas = event.target;
  const box = canvas.getBoundingClientRect();
  const point = [
    ((event.clientX - box.left) * canvas.width) / box.width,
    ((event.clientY - box.top) * canvas.height) / box.height,
  ];
  const pen = canvas.getContext("2d");
  pen.globalCompositeOperation = element.querySelector(".erase").checked ? "destination-out" : "source-over";
  pen.lineWidth = (element.querySelector(".brush").value * canvas.width) / 100;
  pen.lineCap = "round";
  pen.strokeStyle = "#f97316";
  pen.beginPath();
  pen.moveTo(...(last ?? [point[0] - 0.01, point[1]])); // Safari draws no line of length 0
  pen.lineTo(...point);
  pen.stroke();
  last = point;
}

element.addEventListener("pointerdown", (event) => {
  if (!event.target.matches("canvas")) return;
  event.target.setPointerCapture(event.pointerId);
  last = null;
  stroke(event);
});
element.addEventListener("pointermove", (event) => {
  if (event.target.matches("canvas") && event.target.hasPointerCapture(event.pointerId)) stroke(event);
});

function clear() {
  const canvas = element.querySelector("canvas");
  canvas?.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
}

watch("value", clear); // another shot
element.addEventListener("click", (event) => {
  const { field } = event.target.dataset;
  if (field) trigger("paint", { field, png: element.querySelector("canvas").toDataURL("image/png") });
  if (event.target.matches(".clear")) clear();
});
